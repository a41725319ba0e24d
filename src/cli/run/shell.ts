// Whether a run's engines may run commands. It is settled before any work, and recorded with the run.

import { refuse } from '../../core/check.js';
import { describeError, messageOf, RookeryError } from '../../core/errors.js';
import type { FixedOptions } from '../config.js';
import { atTerminal } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { codeFor } from './options.js';
import type { EngineFlags } from './record.js';

/** The flags, with `shell` filled in for a new run in tool mode. */
export async function settleShell(
  flags: EngineFlags,
  config: FixedOptions,
  isKnown: boolean,
  warn: (line: string) => void,
): Promise<EngineFlags> {
  if ((flags.mode ?? config.mode) === 'code') return flags;
  const shell = flags.shell ?? (!isKnown && atTerminal() && flags.edits !== 'off' ? 'ask' : 'off');
  const settled = { ...flags, shell };
  const code = codeFor(settled, config);
  if (shell === 'off') {
    if (!isKnown && flags.sandbox && code.verify === undefined)
      refuse('--sandbox has no effect without --shell, --verify or --mode code.');
    return settled;
  }
  try {
    const { openCodeSession } = await import('../../code/session.js');
    await openCodeSession(code, { keys: () => [] });
    return settled;
  } catch (error) {
    const unavailable = describeError(error).code === 'sandbox_unavailable';
    const why = `${messageOf(error)}${unavailable ? ' On the command line, that is --sandbox none.' : ''}`;
    if (flags.shell) {
      const message = `--shell ${shell} cannot be used. ${why}`;
      throw unavailable ? new RookeryError('sandbox_unavailable', message) : refuse(message);
    }
    warn(`rookery: This run cannot run commands, as with --shell off. ${oneLine(why)}`);
    return { ...flags, shell: 'off' };
  }
}
