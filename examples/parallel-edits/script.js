// Stands in for a model. The child that sets `workers` fails once it has made its edit.
export function script({ prompt, round, last }) {
  const [, name, value] = /set (\w+) to (\w+)/.exec(prompt);
  const path = 'settings.ini';
  if (round === 0) return { toolCalls: [{ name: 'read_file', args: { path } }] };
  if (round === 1) {
    const [old_text] = new RegExp(`${name} = \\w+`).exec(last.content);
    return { toolCalls: [{ name: 'edit_file', args: { path, old_text, new_text: `${name} = ${value}` } }] };
  }
  return name === 'workers' ? { error: { status: 400, message: 'The request was refused.' } } : 'Done.';
}
