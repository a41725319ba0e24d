// What a server's entry says that the server may do. Each client has its own keys for that.
import { isRecord, listOf, refuse, string } from '../../core/check.js';
import type { McpServer } from '../../core/mcp.js';
import { Unsupported } from './unsupported.js';

export type Limits = Pick<McpServer, 'includeTools' | 'excludeTools' | 'autoApprove' | 'needsApproval'>;

/** Words that mark a key as a restriction, whichever client it is from. */
export const RESTRICTS =
  /allow|deny|denied|block|whitelist|blacklist|exclu|inclu|disable|forbid|permi|polic|restrict|filter|sandbox|approv|confirm|readonly/;

const INCLUDES = /^((enabled?|included?|allow|allowed)tools?|tools(include|allow|enabled)?)$/;
const EXCLUDES = /^((disabled?|excluded?|blocked|deny|denied|disallowed)tools?|tools(exclude|deny|disabled))$/;

/** A key in lower case, with nothing between its words. */
export function plain(key: string): string {
  return key.toLowerCase().replace(/[^a-z]/g, '');
}

/** Throws for a restriction that it cannot express, so that none is dropped. */
export function limitsIn(entry: Record<string, unknown>, name: string): Limits {
  const limits: Limits = {};
  for (const [key, value] of fieldsOf(entry)) {
    const path = `${name}.${key}`;
    const word = plain(key);
    if (INCLUDES.test(word)) {
      if (limits.includeTools) refuse(`${path} is a second list of the tools to offer. Keep one.`);
      limits.includeTools = namesIn(value, path);
    } else if (EXCLUDES.test(word)) {
      const names = [...(limits.excludeTools ?? []), ...namesIn(value, path)];
      if (names.length > 0) limits.excludeTools = names;
    } else if (word === 'autoapprove' || word === 'alwaysallow') {
      const names = typeof value === 'boolean' ? ['*'].filter(() => value) : namesIn(value, path);
      limits.autoApprove = [...(limits.autoApprove ?? []), ...names];
    } else if (word === 'trust') {
      if (value !== true) limits.autoApprove ??= [];
    } else if (word === 'defaulttoolsapprovalmode') {
      if (value === 'writes') limits.autoApprove ??= [];
      else if (value !== 'auto' && value !== 'approve') limits.needsApproval = true;
    } else if (isUnknownRestriction(word, value)) {
      throw new Unsupported(`${path} is a restriction that Rookery cannot apply.`);
    }
  }
  return limits;
}

/** `tools: { exclude }` is read as a key `tools.exclude`. */
function fieldsOf(entry: Record<string, unknown>): [string, unknown][] {
  return Object.entries(entry).flatMap(([key, value]): [string, unknown][] => {
    if (plain(key) !== 'tools' || !isRecord(value)) return [[key, value]];
    return Object.entries(value).map(([inner, given]) => [`${key}.${inner}`, given]);
  });
}

function isUnknownRestriction(word: string, value: unknown): boolean {
  if (word === 'needsapproval' || word === 'disabled' || (word === 'sandboxenabled' && value === false)) return false;
  return RESTRICTS.test(word) || /tools/.test(word);
}

export function namesIn(value: unknown, path: string): string[] {
  listOf(string)(value, path);
  return (value as string[]).map((name) => name.trim());
}
