import type { Usage } from '../../core/usage.js';
import type { Place } from '../run/stage.js';
import { cost, tokens } from '../terminal/format.js';
import { oneLine } from '../terminal/text.js';

/** What a chat has cost in all, and how to come back to it. */
export function partingLines({ screen, hint }: Place, id: string, usage: Usage | undefined, flags: string[] = []) {
  const facts = [oneLine(id), ...(usage ? [`${tokens(usage)} tokens`, cost(usage)] : [])];
  return [screen.paint('dim', facts.join(' · ')), ...(hint ? [`To come back: ${hint('chat', id, ...flags)}`] : [])];
}
