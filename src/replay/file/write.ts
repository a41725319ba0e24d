import { isRecord } from '../../core/check.js';
import { hasAttachments, type Message } from '../../core/messages.js';
import { longestFirst, redactData, SECRET_NAME, secretsIn } from '../../core/secrets.js';
import type { Step } from '../../core/steps.js';
import type { RecordedNode, Recording } from '../../ledger/recording.js';
import { environmentSecrets } from '../../models/config.js';
import { FILE_REFERENCE, FORMAT, PORTABLE_FLAGS, VERSION } from './format.js';

function* fieldsIn(value: unknown, name = ''): Generator<[string, string]> {
  if (typeof value === 'string') yield [name, value];
  else if (Array.isArray(value)) for (const each of value) yield* fieldsIn(each, name);
  else if (isRecord(value)) for (const [key, each] of Object.entries(value)) yield* fieldsIn(each, key);
}

/** The ledger holds no model's key. But a context may hold a customer's, and a prompt may quote the environment's. */
function secretsOf({ tasks }: Recording): string[] {
  const fields = tasks.flatMap(({ meta }) => [...fieldsIn(Object(meta).context)]);
  // An id looks as random as a key does, and the replay needs it.
  const named = fields.filter(
    ([name, value]) => (SECRET_NAME.test(name) && !/author(?!iz)/i.test(name)) || value.includes('://'),
  );
  return longestFirst([...environmentSecrets(), ...secretsIn(named)]);
}

function portable({ meta, ...node }: RecordedNode): RecordedNode {
  if (node.originTask !== undefined) return { ...node, meta };
  const { startedBy, flags } = Object(meta);
  if (!isRecord(flags)) return node;
  const kept = Object.entries(flags).filter(([name]) => PORTABLE_FLAGS.includes(name));
  return { ...node, meta: { startedBy, flags: Object.fromEntries(kept) as never } };
}

/** Stacks have this machine's paths. */
const withoutStack = <Error extends { stack?: string; cause?: Error }>(error: Error | undefined): Error | undefined =>
  error && { ...error, stack: undefined, cause: withoutStack(error.cause) };

/** The lines of the file, each with its newline. */
export function* exportLines(recording: Recording): Generator<string> {
  const secrets = secretsOf(recording);
  const files = new Map<string, number>();
  const unwritten: object[] = [];
  let count = 0;
  const line = (record: object) => {
    count++;
    return `${JSON.stringify(record)}\n`;
  };

  function refer(data: string): string {
    if (!files.has(data)) unwritten.push({ type: 'file', id: files.set(data, files.size + 1).size, data });
    return FILE_REFERENCE + files.get(data);
  }

  function lighten(message: Message | undefined): Message | undefined {
    if (message?.role === 'assistant') return { ...message, providerData: undefined };
    if (!hasAttachments(message)) return message;
    const attached = message.files?.map((file) => ({ ...file, data: refer(file.data) }));
    return { ...message, images: message.images?.map(refer), files: attached };
  }

  function stepOf({ message, data, ...step }: Step): Step {
    // With its secret, a wait's id could be made, and the wait answered.
    const facts = data && { ...data, secret: undefined, allowed: undefined, error: withoutStack(data.error) };
    return { ...step, message: lighten(message), data: facts };
  }

  yield line({ type: 'header', format: FORMAT, version: VERSION });
  for (const node of recording.nodes) yield line({ type: 'engine', ...redactData(portable(node), secrets) });
  for (const { steps, error, ...task } of recording.tasks) {
    yield line({ type: 'task', ...redactData({ ...task, error: withoutStack(error) }, secrets) });
    for (const step of steps) {
      const record = redactData(stepOf(step), secrets);
      for (const file of unwritten.splice(0)) yield line(file);
      yield line({ type: 'step', ...record });
    }
  }
  yield line({ type: 'end', lines: count + 1 });
}
