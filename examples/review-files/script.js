/** Stands in for a model: it reports long lines. For about one file in 40, its first three replies are not JSON. */
export function script({ messages }) {
  const prompt = messages.find(({ role }) => role === 'user').content;
  const [heading, , ...lines] = prompt.slice(0, prompt.lastIndexOf('\n\n')).split('\n');
  const unlucky = Buffer.from(heading).reduce((sum, byte) => sum + byte) % 40 === 0;
  if (unlucky && messages.filter(({ role }) => role === 'assistant').length < 3) return 'It looks fine to me.';

  const problems = lines
    .map(({ length }, index) => length > 130 && { line: index + 1, text: `This line has ${length} characters.` })
    .filter(Boolean);
  return JSON.stringify({ problems });
}
