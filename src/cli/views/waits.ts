// How every command describes a wait: who waits for what, and how to end it.
import { isRecord } from '../../core/check.js';
import type { Wait, WaitTerms } from '../../core/waits.js';
import type { Ledger } from '../../ledger/protocol.js';
import type { Hint } from '../ledger.js';
import { argumentLines, dateOf, fullName } from '../terminal/format.js';
import type { Paint } from '../terminal/paint.js';
import { oneLine, safe, safeJson } from '../terminal/text.js';

export type OpenWait = Wait & Pick<WaitTerms, 'schema'>;

/** The most that the ledger lists at once. */
export const MAX_WAITS = 10_000;

/** Adds what each answer must fit. */
export function withSchemas(ledger: Ledger, waits: Wait[]): Promise<OpenWait[]> {
  return Promise.all(
    waits.map(async (wait) => {
      const schema = wait.kind === 'answer' && (await ledger.call('findWait', { id: wait.id }))?.schema;
      return schema ? { ...wait, schema } : wait;
    }),
  );
}

/** The text of a wait whose data has a `question`, as that of `ask_user` does. */
export function questionOf({ kind, data }: Wait): string | undefined {
  return kind === 'answer' && isRecord(data) && typeof data.question === 'string' ? data.question : undefined;
}

export function titleOf(wait: Wait, paint: Paint): string {
  const [who, name] = [fullName(wait.engineId), paint('bold', oneLine(wait.name))];
  if (wait.kind === 'sleep') return `${paint('dim', '‖')} ${who} sleeps in ${name} until ${dateOf(wait.dueAt ?? 0)}`;
  const asks = `${paint('yellow', '?')} ${who}`;
  if (wait.kind === 'approval') return `${asks} asks to call ${name}`;
  return questionOf(wait) === undefined ? `${asks} waits in ${name} for an answer` : `${asks} asks:`;
}

/** Each line of a question is prefixed with a bar, so that it cannot be mistaken for Rookery's own output. */
export function detailLines(wait: OpenWait): string[] {
  const { kind, args, data, schema, dueAt } = wait;
  if (kind === 'sleep') return [];
  if (kind === 'approval') return argumentLines(args);
  const question = questionOf(wait);
  const rest = question === undefined ? data : Object.fromEntries(Object.entries(data as object).filter(isNoQuestion));
  return [
    ...(question === undefined ? [] : safe(question).split('\n')).map((line) => `  │ ${line}`),
    ...(rest === undefined ? [] : argumentLines(rest)),
    ...(schema ? [`  The answer must fit ${safeJson(schema)}`] : []),
    ...(dueAt ? [`  It times out at ${dateOf(dueAt)}.`] : []),
  ];
}

const isNoQuestion = ([key]: [string, unknown]) => key !== 'question';

/** The commands that end it. A sleep needs none. */
export function commandLines({ id, kind }: Wait, hint: Hint): string[] {
  if (kind === 'sleep') return [];
  const commands = kind === 'answer' ? [hint('answer', id, 'ANSWER')] : [hint('approve', id), hint('deny', id)];
  return commands.map((command) => `  ${command}`);
}

export function waitLines(wait: OpenWait, hint: Hint, paint: Paint): string[] {
  const early = wait.kind === 'sleep' ? [`  It ends by itself. To end its work: ${hint('cancel', wait.engineId)}`] : [];
  return [titleOf(wait, paint), ...detailLines(wait), ...commandLines(wait, hint), ...early];
}
