import type { Message } from '../../core/messages.js';
import type { Ledger } from '../../ledger/protocol.js';

/** The whole of an engine's conversation. In one that is shared, each message names its engine. */
export async function messagesIn(
  ledger: Ledger,
  engine: { id: string; conversation: string; shared?: boolean },
): Promise<Message[]> {
  const rounds = await ledger.call('rounds', { conversation: engine.conversation, from: 0 });
  const signed = engine.shared || rounds.some(({ nodeId }) => nodeId !== engine.id);
  return rounds.flatMap(({ nodeId, messages }) =>
    signed ? messages.map((message) => ({ ...message, author: nodeId })) : messages,
  );
}
