import { describeError } from '../../core/errors.js';
import { safe } from '../../core/visible.js';
import type { Steerability, SteerTime } from '../../ledger/views.js';
import { ask } from './api.js';
import { useAction } from './hooks.js';
import { Entry, Form, Problem } from './parts.js';
import { draftOf, keepDraft, randomKey, useDraft } from './storage.js';

const NOTES: Record<SteerTime, string | undefined> = {
  next_request: undefined,
  next_run: 'It is not running. It reads a message only if its task goes on.',
  next_prompt:
    'It is idle, and a message starts no work. It reads one after the prompt of its next task, if it gets one.',
};

/** What to say beside a message that has not been read. */
export function unreadLabel(steerability: Steerability | undefined): string {
  if (steerability && 'refusal' in steerability) return 'never read';
  return steerability?.when === 'next_prompt' ? 'kept for its next task' : 'not yet read';
}

export function Steer({
  nodeId,
  steerability,
  onSent,
}: {
  nodeId: string;
  steerability?: Steerability;
  onSent(): void;
}) {
  const [textKey, tryKey] = [`steer ${nodeId}`, `steer-try ${nodeId}`];
  const [text, setText] = useDraft(textKey);
  const action = useAction();

  async function send() {
    // The same words keep their key until they are known to have arrived, and the ledger takes each key once.
    const tried: { key?: string; text?: string } = JSON.parse(draftOf(tryKey) || '{}');
    const key = tried.text === text ? tried.key : randomKey();
    keepDraft(tryKey, JSON.stringify({ key, text }));
    await ask('send', { nodeId, text, key }).catch((error) => {
      const { code, message } = describeError(error);
      throw code === 'offline' ? new Error(`${message} Send it again: it will arrive only once.`) : error;
    });
    keepDraft(tryKey, '');
    if (draftOf(textKey) === text) setText('');
    onSent();
  }

  const refusal = steerability && 'refusal' in steerability ? steerability.refusal : undefined;
  const note = steerability && 'when' in steerability ? NOTES[steerability.when] : refusal;
  return (
    <Form name="steer" onSubmit={() => text.trim() && action.run(send)}>
      {action.error ? <Problem message={action.error} /> : note && <small class="note">{safe(note)}</small>}
      {(!refusal || text) && (
        <>
          <Entry label="Steering message" placeholder="Steer this engine…" value={text} onInput={setText} />
          <button type="submit" aria-disabled={action.busy || !text.trim()}>
            Send
          </button>
        </>
      )}
    </Form>
  );
}
