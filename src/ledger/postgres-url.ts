// Reads the parts of a libpq URL that `pg` does not know, or reads otherwise. The rest is passed on as it was written.
import type { ClientConfig } from 'pg';
import { refuse } from '../core/check.js';
import { readTls, unencrypted } from './postgres-tls.js';

const READ_ONLY = "(current_setting('transaction_read_only') = 'on')";

/** For each value of `target_session_attrs`, the condition that a server must meet. */
const SESSIONS = new Map([
  ['any', 'true'],
  ['read-write', `NOT ${READ_ONLY}`],
  ['read-only', READ_ONLY],
  ['primary', 'NOT pg_is_in_recovery()'],
  ['standby', 'pg_is_in_recovery()'],
]);

const URL_PARTS = /^[^/]*\/\/([^/?#]*@)?([^/?#]*)([^?#]*)\??([^#]*)/s;
const HOST_AND_PORT = /^(\[[^\]]*\]|[^:]*)(:\d*)?$/;
const SEARCH_PATH = /(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)/g;

export interface PostgresUrl {
  /** For each host, the ways to connect to it. Both are in the order in which they are tried. */
  hosts: (() => ClientConfig)[][];
  session: { name: string; condition: string };
  /** `channel_binding=require` */
  mustBind: boolean;
  /** Taken out of `options`, which poolers refuse, so that each transaction can set it. */
  searchPath: string | undefined;
}

export function readPostgresUrl(url: string): PostgresUrl {
  const [, user = '', authority = '', path = '', query = ''] = URL_PARTS.exec(url) ?? [];
  const params = new Map(query.split('&').map((pair) => pair.split(/=(.*)/s, 2) as [string, string | undefined]));
  function takeAsWritten(name: string): string | undefined {
    const value = params.get(name);
    params.delete(name);
    return value || undefined;
  }
  function take(name: string): string | undefined {
    const value = takeAsWritten(name);
    return value && (new URLSearchParams(`${name}=${value}`).get(name) ?? undefined);
  }

  const places = authority.split(',');
  if (!places.every((place) => HOST_AND_PORT.test(place)))
    throw new Error('its URL has a port that is no number, or a password that must be percent-encoded');
  const [names = [], ports = []] = ['host', 'port'].map((name) => takeAsWritten(name)?.split(/,|%2C/i));
  const count = names.length || places.length;
  if (ports.length > 1 && ports.length !== count) refuse("The ledger's URL must have one port, or one for each host.");

  // A standby cannot hold a ledger, so it is passed over where there is a choice.
  const name = take('target_session_attrs') ?? (process.env.PGTARGETSESSIONATTRS || (count > 1 ? 'read-write' : 'any'));
  const condition = SESSIONS.get(name);
  if (!condition) refuse(`The ledger's target_session_attrs must be one of ${[...SESSIONS.keys()].join(', ')}.`);

  const given = take('options');
  const searchPath = [...(given ?? '').matchAll(SEARCH_PATH)].at(-1)?.[1]?.replace(/\\(.)/g, '$1');
  const options = given?.replace(SEARCH_PATH, '').trim();
  const { tries, mustBind } = readTls(take);

  const hosts = Array.from({ length: count }, (_, at) => {
    const place = places[at] ?? places[0] ?? '';
    const pairs = [...params, ['host', names[at]], ['port', ports[at] ?? ports[0]]].filter(([, value]) => value);
    const connectionString = `postgres://${user}${place}${path || '/'}?${pairs.map((pair) => pair.join('=')).join('&')}`;
    const isSocket = /^(\/|%2F)/i.test(names[at] ?? place);
    return (isSocket ? [unencrypted] : tries).map((tls) => () => ({ connectionString, options, ...tls() }));
  });
  return { hosts, session: { name, condition }, mustBind, searchPath };
}
