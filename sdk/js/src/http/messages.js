// The standard `Request` and `Response`, with bodies that are whole in memory.

import { Headers } from "./headers.js";

class Message {
  /** @param {unknown} body @param {unknown} headers */
  constructor(body, headers) {
    const [content, type] = contentOf(body);
    this._content = content;
    this.headers = new Headers(headers);
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  async bytes() {
    const content = this._content ?? "";
    return typeof content === "string" ? new TextEncoder().encode(content) : content;
  }

  async arrayBuffer() {
    return (await this.bytes()).slice().buffer;
  }

  async text() {
    const content = this._content ?? "";
    return typeof content === "string" ? content : new TextDecoder().decode(content);
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

/** @param {unknown} body @returns {[string | Uint8Array | null, string?]} it, and its type */
function contentOf(body) {
  if (body === undefined || body === null) return [null];
  if (typeof body === "string") return [body.toWellFormed(), "text/plain;charset=UTF-8"];
  if (body instanceof URLSearchParams) {
    return [String(body), "application/x-www-form-urlencoded;charset=UTF-8"];
  }
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body))
    return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  throw new TypeError("a body must be a string, bytes or URLSearchParams");
}

export class Request extends Message {
  /** @param {unknown} input @param {RequestInit} [init] */
  constructor(input, init = {}) {
    const base = input instanceof Request ? input : undefined;
    super(init.body ?? base?._content, init.headers ?? base?.headers);
    /** @type {string} */
    this.url = base?.url ?? String(input);
    /** @type {string} */
    this.method = (init.method ?? base?.method ?? "GET").toUpperCase();
    /** @type {string} */
    this.redirect = init.redirect ?? base?.redirect ?? "follow";
    /** @type {AbortSignal | undefined} */
    this.signal = init.signal ?? base?.signal;
  }

  clone() {
    return new Request(this);
  }
}

export class Response extends Message {
  url = "";

  /**
   * @param {unknown} [body]
   * @param {{ status?: number, statusText?: string, headers?: unknown }} [init]
   */
  constructor(body, { status = 200, statusText = "", headers } = {}) {
    super(body, headers);
    this.status = status;
    this.statusText = statusText;
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  clone() {
    return Object.assign(new Response(this._content, this), { url: this.url });
  }
}
