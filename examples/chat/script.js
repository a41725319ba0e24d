// Stands in for a model. A word in the prompt picks one of these conversations, which have a reply for each round.
const call = (name, args = {}) => ({ toolCalls: [{ name, args }] });

const ORDER = `## Your order is on its way

| Order | Item | Arrives |
|---|---|---|
| A-1042 | Walnut desk lamp | Thursday |

You can also ask me to:

1. **Refund** it, which needs your approval.
2. **Change** the day of delivery, for which I have a question.
3. **Trace** the parcel, which a sub-agent does.
4. **Fail**, to see what an error looks like.
`;

const CONVERSATIONS = [
  [/^Find parcel/, [call('find_order'), 'The parcel is at the depot in Leeds.']],
  [
    /refund/i,
    [
      { text: 'I can refund the lamp.', ...call('refund', { order: 'A-1042' }) },
      ({ content }) =>
        content.includes('refundedUsd') ? 'I have refunded **$89**.' : 'All right, nothing is refunded.',
    ],
  ],
  [
    /change/i,
    [
      call('ask_customer', { question: 'Which day suits you?', choices: ['Friday', 'Saturday'] }),
      ({ content }) => `Your delivery is moved to: ${content}`,
    ],
  ],
  [/trace/i, [call('delegate', { agent: 'courier', task: 'Find parcel A-1042' }), 'It is at the depot in Leeds.']],
  [/fail/i, [{ error: { status: 400, message: 'Failing, as asked.' } }]],
  [/(?:)/, [{ text: 'Let me look.', ...call('find_order') }, ORDER]],
];

export function script({ prompt, round, last }) {
  const [, replies] = CONVERSATIONS.find(([words]) => words.test(prompt));
  const next = replies[round] ?? replies.at(-1);
  const reply = typeof next === 'function' ? next(last) : next;
  return { pieceMs: 25, ...(typeof reply === 'string' ? { text: reply } : reply) };
}
