// What ComponentizeJS makes of the world's imports. A `result` throws its error as `payload`.

declare module "gale:guest/log@1.0.0" {
  export function write(level: string, message: string): void;
}

declare module "gale:guest/http@1.0.0" {
  export function send(request: { tag: "bytes"; val: Uint8Array }): Uint8Array;
  export function receive(max: number): Uint8Array;
}

declare module "gale:guest/state@1.0.0" {
  export function request(request: { tag: string; val: Uint8Array }): { val: string };
}

declare module "wasi:cli/environment@0.2.10" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.10" {
  type Flags = Record<string, boolean>;
  export interface Descriptor extends Disposable {
    openAt(pathFlags: Flags, path: string, openFlags: Flags, flags: Flags): Descriptor;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
    write(bytes: Uint8Array, offset: bigint): bigint;
  }
  export function getDirectories(): [Descriptor, string][];
}

/** The builder appends it to the bundle. */
declare function galeLineTable(): import("./frames.js").LineTable;
