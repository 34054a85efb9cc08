export const CHUNK_BYTES = 1 << 18;

/**
 * Reads until there is no more. The task's memory limit bounds it.
 * @param {(offset: number) => Uint8Array} read
 */
export function readAll(read) {
  const chunks = [];
  let length = 0;
  for (let chunk = read(0); chunk.length > 0; chunk = read(length)) {
    chunks.push({ chunk, offset: length });
    length += chunk.length;
  }
  const all = new Uint8Array(length);
  for (const { chunk, offset } of chunks) all.set(chunk, offset);
  return all;
}
