// Stands in for a model. The edits are fixed, but they really run, and the verdict comes from the check's output.
const bash = (code) => `\`\`\`bash\n${code}\n\`\`\``;
const write = (file, text) => bash(`printf '%s\\n' '${text.replaceAll("'", "'\\''")}' > ${file}`);

const TASKS = {
  'Make slug.cjs replace every space.': [
    write('slug.cjs', "exports.slug = (title) => title.toLowerCase().replaceAll(' ', '-');"),
  ],
  'Make total.cjs accept an empty list, and delete legacy.cjs.': [
    write('total.cjs', 'exports.total = (prices) => prices.reduce((sum, price) => sum + price, 0);'),
    bash('rm legacy.cjs'),
  ],
};

function planner(replies) {
  return replies === 0 ? bash('node check.cjs') : JSON.stringify({ tasks: Object.keys(TASKS) });
}

function worker(replies, heard) {
  const task = Object.keys(TASKS).find((task) => heard.includes(task));
  const steered = heard.includes('CHANGES.md') ? [write('CHANGES.md', 'Removed legacy.cjs.')] : [];
  return [...TASKS[task], ...steered][replies] ?? `Done: ${task}`;
}

function reviewer(last, heard) {
  if (last.includes('The workers are done')) return bash('node check.cjs');
  // Only the planner ever saw the check fail, so this count comes from the shared conversation.
  const before = heard.replace(last, '').match(/FAIL /g)?.length ?? 0;
  const now = last.match(/FAIL /g)?.length ?? 0;
  return JSON.stringify({ approved: now === 0, comment: `${before} checks failed before, and ${now} do now.` });
}

export function script({ system, messages, last }) {
  const replies = messages.filter(({ role }) => role === 'assistant').length;
  const heard = messages.flatMap(({ role, content }) => (role === 'user' ? content : [])).join('\n');
  if (system.includes('You plan.')) return planner(replies);
  return system.includes('You review') ? reviewer(last.content, heard) : worker(replies, heard);
}
