/** Stands in for a model: whatever it is asked, it looks up two forecasts and answers with every kind of block. */
export function script({ round, prompt }) {
  if (round === 0) {
    const toolCalls = ['Lisbon', 'Atlantis'].map((city) => ({ name: 'forecast', args: { city } }));
    return { text: 'Let me look.', toolCalls };
  }
  const text = `## Tomorrow

> ${prompt}

| City | High | Low |
|---|--:|--:|
| Lisbon | 21 | 12 |

1. Lisbon will be mild.
2. Atlantis did not answer in time.

---

\`\`\`js
await forecast({ city: 'Lisbon' });
\`\`\`
`;
  return { text, pieceMs: 15 };
}
