/** Code with the tag it came under, in lower case. The tag may be empty, or one that does not run. */
export interface Block {
  tag: string;
  code: string;
}

/** What a reader found, and where the search goes on. */
export interface Found {
  blocks: Block[];
  end: number;
}

// Every look ahead or behind is bounded, which keeps the parser linear.
const INFO = /[ \t]{0,8}([\w+#.-]{0,32})([^\n`]{0,200})\n/y;
const MARGIN = /(?:^|\n)([ \t>]{0,16}(?:(?:[-*+]|\d{1,3}[.)]) {1,4})?)$/;
const MAX_MARGIN = 25;
/** A word right after the marks makes an opener, as in a here-document that holds Markdown. */
const TAG_AHEAD = /[\w{]/y;

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** Reads the block that the marks at `at` open, if they open one. Lines end in `\n` alone. */
export function readFence(text: string, at: number, marks: string, cut: boolean): Found {
  const afterMarks = at + marks.length;
  const info = matchAt(INFO, text, afterMarks);
  if (!info) return { blocks: [], end: afterMarks };
  const margin = MARGIN.exec(text.slice(Math.max(0, at - MAX_MARGIN), at))?.[1];
  // Marks in mid-sentence open a block only if the line ends with the tag. A quoted block is not the model's own.
  const opens = margin === undefined ? info[2]?.trim() === '' && text[afterMarks] !== ' ' : !margin.includes('>');
  if (!opens) return { blocks: [], end: afterMarks };

  const indent = margin?.length ?? 0;
  const start = afterMarks + info[0].length;
  const block = (body: string) => ({ tag: (info[1] ?? '').toLowerCase(), code: dedent(body, indent) });
  const closer = findCloser(text, start, marks, indent);
  if (closer) return { blocks: [block(text.slice(start, closer.line))], end: closer.end };
  if (cut) return { blocks: [], end: text.length };

  // The closer may be glued to the last line of code, and the prose after it must not run.
  const rest = `${text.slice(start)}\n`;
  const glued = marks.length === 3 ? rest.indexOf(`${marks}\n`) : -1;
  return { blocks: [block(glued < 0 ? rest.trimEnd() : rest.slice(0, glued))], end: text.length };
}

function findCloser(text: string, start: number, marks: string, indent: number) {
  const lines = marks[0] === '`' ? /\n([ \t]{0,32})(`{3}`*)/g : /\n([ \t]{0,32})(~{3}~*)/g;
  for (let line = matchAt(lines, text, start - 1); line; line = lines.exec(text)) {
    const [whole, margin = '', run = ''] = line;
    if (margin.length > indent + 3 || run.length < marks.length) continue;
    const end = line.index + whole.length;
    if (!matchAt(TAG_AHEAD, text, end)) return { line: line.index, end };
    const fusedOpener = run.length - marks.length;
    if (fusedOpener >= 3) return { line: line.index, end: end - fusedOpener };
  }
  return undefined;
}

function dedent(code: string, indent: number): string {
  return indent === 0 ? code : code.replace(new RegExp(`^[ \\t]{1,${indent}}`, 'gm'), '');
}

/** The block as Markdown, in a fence that nothing inside it can close. */
export function writeFence({ tag, code }: Block): string {
  let length = 3;
  for (const [run] of code.matchAll(/`{3}`*/g)) length = Math.max(length, run.length + 1);
  const marks = '`'.repeat(length);
  return `${marks}${tag}\n${code}\n${marks}`;
}
