// What the rest of a settings file says about its servers. Claude Code, Gemini CLI and VS Code keep such rules beside them.
import { isRecord, refuse } from '../../core/check.js';
import type { McpServer } from '../../core/mcp.js';
import { matches } from '../wildcard.js';
import { type Limits, namesIn, plain, RESTRICTS } from './entry-rules.js';

const ALLOWED_SERVERS = ['mcp.allowed', 'allowMCPServers', 'allowedMcpServers', 'enabledMcpjsonServers'];
const DENIED_SERVERS = [
  'mcp.excluded',
  'excludeMCPServers',
  'deniedMcpServers',
  'disabledMcpServers',
  'disabledMcpjsonServers',
];
/** These may give a tool's name with no server's. */
const DENIED_TOOLS = ['tools.exclude', 'excludeTools', 'disabledTools', 'disallowedTools'];
const ALL_OFF = {
  'chat.mcp.enabled': false,
  'chat.mcp.access': 'none',
  'admin.mcp.enabled': false,
  'mcp.enabled': false,
};
const KNOWN = [...ALLOWED_SERVERS, ...DENIED_SERVERS];
const SERVER_MAPS = ['mcpServers', 'servers', 'mcp_servers', 'mcp.servers', 'projects'];

interface Rules {
  allows(name: string): boolean;
  limitsOf(server: McpServer, name: string): Limits;
}

export function rulesIn(config: Record<string, unknown>): Rules {
  // Claude Code keeps a folder's settings under its path.
  const project = isRecord(config.projects) ? config.projects[process.cwd()] : undefined;
  const settings = [...flatten(config), ...flatten(isRecord(project) ? project : {})];
  const has = (path: string, wanted: unknown) => settings.some(([key, value]) => key === path && value === wanted);
  const listsAt = (paths: string[]) =>
    settings.filter(([key]) => paths.includes(key)).map(([key, value]) => [key, namesAt(key, value)] as const);
  const allAt = (paths: string[]) => listsAt(paths).flatMap(([, names]) => names);

  for (const [key] of settings) {
    const isAboutServers = /^(chat\.|admin\.)?[^.]*mcp/i.test(key) && RESTRICTS.test(plain(key));
    if (isAboutServers && !KNOWN.includes(key)) refuse(`${key} is a restriction that Rookery cannot apply.`);
  }
  const isOff = Object.entries(ALL_OFF).some(([path, off]) => has(path, off));
  // `enabledMcpjsonServers` lists what the user has approved so far. Claude Code writes it empty, and can approve all.
  const allowed = listsAt(ALLOWED_SERVERS).filter(
    ([key, names]) => key !== 'enabledMcpjsonServers' || (names.length > 0 && !has('enableAllProjectMcpServers', true)),
  );
  const denied = allAt(DENIED_SERVERS);
  const isIn = (patterns: string[], name: string) => patterns.some((pattern) => matches(pattern, name));

  return {
    allows: (name) => !isOff && !isIn(denied, name) && allowed.every(([, names]) => isIn(names, name)),

    limitsOf({ excludeTools = [] }, name) {
      const toolsAt = (paths: string[]) => allAt(paths).flatMap((rule) => toolOf(rule, name) ?? []);
      const bare = allAt(DENIED_TOOLS).filter((rule) => !/^mcp_|__|\(/.test(rule));
      const excluded = [...excludeTools, ...toolsAt([...DENIED_TOOLS, 'permissions.deny']), ...bare];
      return {
        ...(excluded.length > 0 && { excludeTools: excluded }),
        // `needsApproval` covers all of a server's tools or none, so a rule about one tool requires approval for all.
        ...(toolsAt(['permissions.ask']).length > 0 && { needsApproval: true }),
      };
    },
  };
}

/** Each setting by its dotted path, whether the file nests it or spells it so. */
function flatten(settings: Record<string, unknown>, prefix = ''): [string, unknown][] {
  return Object.entries(settings).flatMap(([key, value]): [string, unknown][] => {
    const path = prefix + key.trim();
    if (value === null || SERVER_MAPS.includes(path)) return [];
    return isRecord(value) && !KNOWN.includes(path) ? flatten(value, `${path}.`) : [[path, value]];
  });
}

/** Claude Code names a server as `{ serverName }`. */
function namesAt(path: string, value: unknown): string[] {
  const nameOf = (rule: unknown) =>
    isRecord(rule) ? (rule.serverName ?? refuse(`${path} can only be applied where it has a serverName.`)) : rule;
  return namesIn(Array.isArray(value) ? value.map(nameOf) : value, path);
}

/** The pattern for this server's tools in a rule such as `mcp__notes__wipe`, `mcp__notes`, `notes__*` or `Mcp(notes:wipe)`. */
function toolOf(rule: string, name: string): string | undefined {
  // Clients put `_` for what a tool's name cannot have.
  const spellings = [name, name.replace(/[^\w-]/g, '_')];
  const prefix = spellings
    .flatMap((each) => [`mcp__${each}__`, `mcp_${each}_`, `${each}__`])
    .find((each) => rule.startsWith(each));
  if (prefix) return rule.slice(prefix.length).replace(/\(.*/s, '');
  const [, server, tool = '*'] =
    /^Mcp\((.+?):(.+)\)$/.exec(rule) ?? /^mcp__?(.+?)(?:__(.+))?$/.exec(rule) ?? /^(\*)$/.exec(rule) ?? [];
  return server && spellings.some((each) => matches(server, each)) ? tool : undefined;
}
