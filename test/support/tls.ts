import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './harness.js';

export const noOpenssl = spawnSync('openssl', ['version']).error;

/** A self-signed certificate for 127.0.0.1: its file, and the options that a server needs. */
export function certificate() {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(tempDir(), name));
  const options =
    'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...options.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return { cert, identity: { key: readFileSync(key), cert: readFileSync(cert) } };
}
