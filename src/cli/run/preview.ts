// What a person is shown of a call that waits for approval: a diff against the disk if it changes a file.
import { messageOf } from '../../core/errors.js';
import { headOf, plural, redact } from '../../core/text.js';
import type { Wait } from '../../core/waits.js';
import { toolsOf } from '../../runtime/options/settings.js';
import { APPLY_CHANGES, childCopy } from '../../runtime/tools/change-tools.js';
import type { Forest } from '../../runtime/tree/node.js';
import { PREVIEW, type Previewed } from '../../workspace/tools.js';
import type { Proposal } from '../../workspace/write.js';
import type { Hint } from '../ledger.js';
import { argumentLines } from '../terminal/format.js';
import type { Colour, Paint } from '../terminal/paint.js';
import { exact, oneLine, safeJson } from '../terminal/text.js';
import { fileLines } from '../views/changes.js';

const MAX_LINES = 200;
const MAX_LINE_LENGTH = 500;

/** The search for the shortest diff holds the main thread. Past these bounds, the file is shown as replaced whole. */
const EFFORT = { maxEditLength: 2_000, timeout: 1_000 };

const COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red', '@': 'cyan' };

export async function requestLines(
  { engineId, name, args }: Wait,
  { nodes }: Forest,
  paint: Paint,
  hint: Hint | undefined,
): Promise<string[]> {
  const node = nodes.get(engineId);
  const tool: Previewed | undefined = node && toolsOf((node.current ?? node).settings).get(name);
  if (!node || !(tool ? tool[PREVIEW] : name === APPLY_CHANGES)) return argumentLines(args);
  let heading: string[];
  let lines: string[];
  try {
    const preview = tool?.[PREVIEW];
    if (preview) {
      const proposal = await preview(args as never);
      lines = await diffOf(proposal);
      const count = (sign: string) => sign + lines.filter((line) => line[0] === sign).length;
      const extent = lines.length === 0 ? 'no line changes' : `${count('+')} ${count('-')}`;
      heading = [`  ${safeJson(proposal.path)}: ${proposal.before === undefined ? 'new file, ' : ''}${extent}`];
    } else {
      const copy = await childCopy({ node }, (args as { id: string }).id);
      lines = (await copy.review()).split('\n').slice(0, -1);
      heading = [...argumentLines(args), ...fileLines(await copy.unapplied(), false)];
    }
  } catch (error) {
    heading = [`  As things are, this call would fail: ${headOf(oneLine(messageOf(error)), MAX_LINE_LENGTH)}`];
    lines = argumentLines(args).map((line) => line.slice(2));
  }

  let isCut = lines.length > MAX_LINES;
  const shown = lines.slice(0, MAX_LINES).map((whole) => {
    const line = redact(whole, node.tree.secrets.values);
    const start = headOf(line, MAX_LINE_LENGTH);
    isCut ||= start !== line;
    const rest = start === line ? '' : paint('yellow', ` … ${plural(line.length - start.length, 'more character')}`);
    return `  ${paint(COLOURS[line.charAt(0)], exact(start))}${rest}`;
  });
  if (lines.length > MAX_LINES) shown.push(paint('yellow', `  … ${plural(lines.length - MAX_LINES, 'more line')}`));
  if (isCut && hint) shown.push(`  To see the whole call: ${hint('show', engineId.replace(/\/.*/s, ''))}`);
  return [...heading, ...shown];
}

/** The hunks of a unified diff. Each line starts with a sign, so that no text of a file can pass for anything else. */
async function diffOf({ before = '', after }: Proposal): Promise<string[]> {
  // A carriage return is spelt out, which is only worth the noise where line endings differ.
  const allCrlf = before.includes('\r\n') && ![before, after].some((text) => /(?<!\r)\n/.test(text));
  const [old = '', next = ''] = [before, after].map((text) => (allCrlf ? text.replaceAll('\r\n', '\n') : text));
  const { structuredPatch } = await import('diff');
  const patch = structuredPatch('', '', old, next, '', '', { context: 3, ...EFFORT });
  if (patch) {
    return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${oldLines ? oldStart : oldStart - 1},${oldLines} +${newLines ? newStart : newStart - 1},${newLines} @@`,
      ...lines,
    ]);
  }
  const signed = (sign: string, text: string) =>
    (text ? text.replace(/\n$/, '').split('\n') : []).map((line) => sign + line);
  // The new text comes first, since only the start will be shown.
  return [...signed('+', next), ...signed('-', old)];
}
