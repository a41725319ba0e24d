import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

/** Bytes as text, piece by piece: UTF-8, or what a byte order mark names, as when a Windows tool saved them. */
export async function* decode(
  chunks: AsyncIterable<Uint8Array> | Uint8Array[],
  options?: { fatal: boolean },
): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const chunk of chunks) {
    decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? 'utf-8', options);
    yield decoder.decode(chunk, { stream: true });
  }
  yield decoder?.decode() ?? '';
}
