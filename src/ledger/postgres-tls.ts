// What libpq's TLS parameters mean, as options for Node. `pg` takes every mode but `disable` for `verify-full`.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { ClientConfig } from 'pg';
import { refuse } from '../core/check.js';

/** One way to connect. It reads its files when it is called, so a renewed certificate is used without a restart. */
export type Encryption = () => Pick<ClientConfig, 'ssl' | 'sslnegotiation' | 'enableChannelBinding'>;

/** Whether each try of a mode uses TLS. `no-verify` is `pg`'s own. */
const MODES = new Map([
  ['disable', [false]],
  ['allow', [false, true]],
  ['prefer', [true, false]],
  ['require', [true]],
  ['verify-ca', [true]],
  ['verify-full', [true]],
  ['no-verify', [true]],
]);

/** The values of `pg`'s parameter `ssl`. Any other asks for `verify-full`. */
const SSL_MODES = new Map([
  ['0', 'disable'],
  ['false', 'disable'],
  ['no-verify', 'no-verify'],
]);

export const unencrypted: Encryption = () => ({ ssl: false, sslnegotiation: 'postgres' });

function usualFile(name: string): string | undefined {
  try {
    const file = join(homedir(), '.postgresql', name);
    return existsSync(file) ? file : undefined;
  } catch {
    // A container's user may have no home folder.
    return undefined;
  }
}

const read = (file: string | undefined) => (file === undefined ? undefined : readFileSync(file));

/** `take` removes a parameter from the URL and returns its value. */
export function readTls(take: (name: string) => string | undefined): { tries: Encryption[]; mustBind: boolean } {
  const setting = (name: string) =>
    take(name) ?? (process.env[`PG${name.replace('_', '').toUpperCase()}`] || undefined);
  const [ssl, passphrase, inUrl] = [take('ssl'), take('sslpassword'), take('sslmode')];
  const [root, cert, key, crl] = ['sslrootcert', 'sslcert', 'sslkey', 'sslcrl'].map(setting);
  const sslnegotiation = setting('sslnegotiation') === 'direct' ? 'direct' : 'postgres';
  const binding = setting('channel_binding') ?? 'disable';
  // Whoever names a certificate and no mode does not mean to go without TLS.
  const usual = root || cert || key || sslnegotiation === 'direct' ? 'verify-full' : 'prefer';
  const mode = inUrl ?? (ssl ? (SSL_MODES.get(ssl) ?? 'verify-full') : process.env.PGSSLMODE || usual);

  const tries = MODES.get(mode);
  if (!tries) refuse(`The ledger's sslmode must be one of ${[...MODES.keys()].join(', ')}.`);
  if (!['disable', 'prefer', 'require'].includes(binding))
    refuse("The ledger's channel_binding must be one of disable, prefer, require.");
  if (root === 'system' && mode !== 'verify-full') refuse("The ledger's sslrootcert=system needs sslmode=verify-full.");

  const encrypted: Encryption = () => {
    const ca = root === 'system' ? undefined : read(root ?? usualFile('root.crt'));
    return {
      sslnegotiation,
      enableChannelBinding: binding !== 'disable',
      ssl: {
        ca,
        cert: read(cert ?? usualFile('postgresql.crt')),
        key: read(key ?? usualFile('postgresql.key')),
        crl: read(crl),
        passphrase,
        rejectUnauthorized: mode.startsWith('verify') || (ca !== undefined && mode !== 'no-verify'),
        // Anyone can get a certificate from a public authority, so without a root file the name is checked too.
        ...(ca && mode !== 'verify-full' && { checkServerIdentity: () => undefined }),
      },
    };
  };
  return { tries: tries.map((usesTls) => (usesTls ? encrypted : unencrypted)), mustBind: binding === 'require' };
}
