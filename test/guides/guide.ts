// Reads a guide as the list of things that its reader does.
//
//   A paragraph that ends with `name`: and then a code block     a file to write
//   An sh block                                                  commands for the first terminal
//   An sh block that begins with "# Terminal 2"                  a program that goes on running in that terminal
//   A text block                                                 all that the step before it prints
//
// An HTML comment says what the prose says in words, or changes the block that follows it:
//
//   <!-- ctrl-c 2 -->    press Ctrl-C in terminal 2
//   <!-- look at 2 -->   wait for what terminal 2 prints next
//   <!-- exits 3 -->     the commands end with this exit code, and not 0
//   <!-- any order -->   the lines come from work that is done in parallel
//   <!-- measured -->    the output is a load test's report, whose figures and verdict are timings
//   <!-- not run -->     the block needs something that the test does not have
import { Parser } from 'commonmark';

/** A step is `{ file, content }`, `{ commands, terminal? }` or `{ action, terminal }`. The last two have `shown`. */
export function stepsOf(markdown) {
  const steps = [];
  let notes = [];
  for (let node = new Parser().parse(markdown).firstChild; node; node = node.next) {
    const [[line], [lastLine]] = node.sourcepos;
    if (node.type === 'html_block') {
      const note = /^<!-- (.*) -->$/.exec(node.literal)?.[1] ?? '';
      const [, action, terminal] = /^(ctrl-c|look at) (\d)$/.exec(note) ?? [];
      if (action) steps.push({ line, action, terminal, shown: { text: '' } });
      else if (/^(exits \d|any order|measured|not run)$/.test(note)) notes.push(note);
      else throw new Error(`Line ${line}: unknown note ${node.literal}`);
    }
    if (node.type === 'list' && hasCode(node))
      throw new Error(`Line ${line}: a code block in a list would not be run.`);
    if (node.type !== 'code_block') continue;

    const { info, literal } = node;
    const own = notes;
    notes = [];
    if (own.includes('not run')) continue;
    if (info === 'text') {
      if (steps.at(-1)?.shown?.text !== '') throw new Error(`Line ${line}: no command prints this.`);
      steps.at(-1).shown = { text: literal, notes: own, line, lastLine };
      continue;
    }
    const file = nameBefore(node);
    if (file) steps.push({ line, file, content: literal });
    else if (info === 'sh') {
      const terminal = /^# Terminal (\d)/.exec(literal)?.[1];
      const code = Number(own.find((note) => note.startsWith('exits'))?.at(-1) ?? 0);
      steps.push({ line, commands: literal, terminal, code, shown: { text: '' } });
    } else throw new Error(`Line ${line}: this block has no file name.`);
  }
  return steps;
}

function nameBefore(block) {
  const colon = block.prev?.lastChild;
  const name = colon?.literal === ':' && colon.prev?.type === 'code' ? colon.prev.literal : '';
  return /^[\w/-]+\.\w+$/.test(name) ? name : undefined;
}

function hasCode(parent) {
  for (let node = parent.firstChild; node; node = node.next)
    if (node.type === 'code_block' || hasCode(node)) return true;
  return false;
}
