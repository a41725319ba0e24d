import { homedir } from 'node:os';
import { isRecord, refuse } from '../../core/check.js';
import { Unsupported } from './unsupported.js';

/** Expands `${...}` variables, and converts numbers and booleans inside lists and maps to strings. */
export function expand(value: unknown, path: string): unknown {
  const member = (entry: unknown, key: string | number) =>
    typeof entry === 'number' || typeof entry === 'boolean' ? String(entry) : expand(entry, `${path}.${key}`);
  if (Array.isArray(value)) return value.map(member);
  if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, v]) => [key, member(v, key)]));
  if (typeof value !== 'string') return value;
  const builtIn: Record<string, string> = { workspaceFolder: process.cwd(), userHome: homedir() };
  return value.replace(/\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
    if (/^(input|command|config):/.test(name))
      throw new Unsupported(`${path} needs ${name}, which only an editor has.`);
    const found = Object.hasOwn(builtIn, name) ? builtIn[name] : process.env[name];
    return (found || (fallback ?? found)) ?? variable(name, path);
  });
}

export function variable(name: unknown, path: string): string {
  return process.env[String(name)] ?? refuse(`${path} needs the environment variable ${name}, which is not set.`);
}
