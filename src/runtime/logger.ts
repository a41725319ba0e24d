import { createRequire } from 'node:module';
import type { pino } from 'pino';
import { is } from '../core/check.js';
import type { Logger } from '../core/logger.js';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

export const checkLogger = is('a pino logger', (value) =>
  ['debug', 'info', 'warn', 'error'].every((level) => typeof Object(value)[level] === 'function'),
);

/** pino on stderr, at the level in `ROOKERY_LOG`. It is loaded by the first record, since most runs log none. */
export function defaultLogger(): Logger {
  const asked = LEVELS.indexOf(process.env.ROOKERY_LOG ?? '');
  const threshold = asked < 0 ? LEVELS.indexOf('warn') : asked;
  let logger: Logger | undefined;
  const at = (level: keyof Logger) => (fields: object, message: string) => {
    if (LEVELS.indexOf(level) < threshold) return;
    logger ??= (createRequire(import.meta.url)('pino') as typeof pino)(
      { name: 'rookery', level: 'debug' },
      process.stderr,
    );
    logger[level](fields, message);
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
