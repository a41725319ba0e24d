// Writes GGUF version 3, the model file that llama.cpp and Ollama load.

export interface Tensor {
  name: string;
  /** The length of a row comes first. */
  shape: number[];
  values: Float32Array;
}

const ALIGNMENT = 32;
const FLOAT32_TENSOR = 0;

function fixed(size: number, write: (buffer: Buffer) => void) {
  const buffer = Buffer.alloc(size);
  write(buffer);
  return buffer;
}

const word = (value: number) => fixed(4, (buffer) => buffer.writeUInt32LE(value));
const length = (value: number) => fixed(8, (buffer) => buffer.writeBigUInt64LE(BigInt(value)));
const sized = (value: string) => Buffer.concat([length(Buffer.byteLength(value)), Buffer.from(value)]);
const aligned = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

/** A metadata value, with the format's number for its type. */
interface Value {
  type: number;
  bytes: Buffer;
}

export const uint = (value: number): Value => ({ type: 4, bytes: word(value) });
export const int = (value: number): Value => ({ type: 5, bytes: fixed(4, (buffer) => buffer.writeInt32LE(value)) });
export const float = (value: number): Value => ({ type: 6, bytes: fixed(4, (buffer) => buffer.writeFloatLE(value)) });
export const bool = (value: boolean): Value => ({ type: 7, bytes: Buffer.from([value ? 1 : 0]) });
export const string = (value: string): Value => ({ type: 8, bytes: sized(value) });
export const list = (items: Value[]): Value => ({
  type: 9,
  bytes: Buffer.concat([word(items[0].type), length(items.length), ...items.map(({ bytes }) => bytes)]),
});

export function encodeGguf(metadata: Record<string, Value>, tensors: Tensor[]): Buffer {
  const entries = Object.entries(metadata);
  const header = [Buffer.from('GGUF'), word(3), length(tensors.length), length(entries.length)];
  for (const [key, { type, bytes }] of entries) header.push(sized(key), word(type), bytes);

  let data = Buffer.alloc(0);
  for (const { name, shape, values } of tensors) {
    header.push(sized(name), word(shape.length), ...shape.map(length), word(FLOAT32_TENSOR), length(data.length));
    data = aligned(Buffer.concat([data, Buffer.from(values.buffer)]));
  }
  return Buffer.concat([aligned(Buffer.concat(header)), data]);
}
