import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

function decoderFor(start: Uint8Array, options?: { fatal: boolean }) {
  return new TextDecoder(getBOMEncoding(start) ?? 'utf-8', options);
}

/** Bytes as text, piece by piece: UTF-8, or what a byte order mark names, as when a Windows tool saved them. */
export async function* decode(
  chunks: AsyncIterable<Uint8Array> | Uint8Array[],
  options?: { fatal: boolean },
): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const chunk of chunks) {
    decoder ??= decoderFor(chunk, options);
    yield decoder.decode(chunk, { stream: true });
  }
  yield decoder?.decode() ?? '';
}

/** The same, all at once. Throws on bytes that are not text. */
export function decodeWhole(bytes: Uint8Array): string {
  return decoderFor(bytes, { fatal: true }).decode(bytes);
}
