// Stands in for a model. It knows nothing of the repository: each figure comes from the tool results that it is sent.

/** A real model takes its time, and without a pause there would be nothing to watch. */
const pause = () => (process.stderr.isTTY ? 400 + Math.random() * 700 : 0);

/** Each call so far, with its result. */
function callsIn(messages) {
  const results = new Map(messages.map((message) => [message.tool_call_id, message.content]));
  return messages
    .flatMap((message) => message.tool_calls ?? [])
    .map(({ id, function: call }) => ({ name: call.name, args: JSON.parse(call.arguments), result: results.get(id) }));
}

function lead({ prompt, messages }) {
  const calls = callsIn(messages);
  if (calls.length === 0) {
    const folders = /reader: (.*?)\. /.exec(prompt)[1].split(/, | and /);
    const delegate = (folder) => ({ name: 'delegate', args: { agent: 'reader', task: `Report on ${folder}` } });
    return { toolCalls: folders.map(delegate) };
  }
  const reports = calls.map(({ args, result }) => {
    const { status, report, reason } = JSON.parse(result);
    return status === 'completed' ? report : `${args.task}: ${status}. ${reason}`;
  });
  return { text: reports.join('\n\n') };
}

function reader({ prompt, messages }) {
  const folder = prompt.replace('Report on ', '');
  const [listing, ...reads] = callsIn(messages);
  if (!listing) return { toolCalls: [{ name: 'list_files', args: { path: folder, glob: '*.ts', depth: 1 } }] };

  const paths = listing.result.split('\n').filter((path) => path.endsWith('.ts'));
  const next = paths.slice(0, 4)[reads.length];
  if (next) return { toolCalls: [{ name: 'read_file', args: { path: next } }] };

  const lines = reads.map(({ args, result }) => {
    const names = [...result.matchAll(/^export (?:async )?(?:function|class|const) (\w+)/gm)].map((match) => match[1]);
    const exported =
      names.length > 0 ? `, exports ${names.slice(0, 3).join(', ')}${names.length > 3 ? ', …' : ''}` : '';
    return `  ${args.path}: ${result.trimEnd().split('\n').length} lines${exported}`;
  });
  return { text: [`${folder} has ${paths.length} TypeScript files. I read ${reads.length}:`, ...lines].join('\n') };
}

export function script(request) {
  return { ...(request.system.startsWith('You lead') ? lead(request) : reader(request)), latencyMs: pause() };
}
