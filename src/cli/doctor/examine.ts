// Runs the checks, and prints each finding as it is made.
import { redact } from '../../core/text.js';
import { secretsOf } from '../../models/config.js';
import { loadConfig } from '../config.js';
import { EXIT } from '../exit.js';
import { type LedgerFlags, ledgerOf } from '../ledger.js';
import { modelFor } from '../run/options.js';
import type { EngineFlags } from '../run/record.js';
import { paintFor } from '../terminal/paint.js';
import { Screen } from '../terminal/screen.js';
import { outJson, outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { type CheckName, MODEL_CHECKS, type Report, skipped, type Verdict } from './finding.js';
import { checkMachine } from './machine.js';
import { checkModel, tryResolve } from './model.js';

export interface DoctorFlags extends Pick<EngineFlags, 'model' | 'baseUrl' | 'api' | 'config'>, LedgerFlags {
  timeout: number;
  json?: boolean;
}

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const;

function linesOf(check: CheckName, { status, detail, fix }: Verdict): string[] {
  const first = `${paintFor(process.stdout)(COLOURS[status], status.padEnd(9))}${check.padEnd(11)}${oneLine(detail)}`;
  return fix ? [first, `${' '.repeat(20)}${oneLine(fix)}`] : [first];
}

export async function examine(flags: DoctorFlags): Promise<void> {
  const ledger = ledgerOf(flags);
  // What a config file logs must not get into the report.
  new Screen().captureConsole();
  const { engine } = await loadConfig(flags.config);
  const options = modelFor(flags, engine);
  const model = options && tryResolve(options);
  const secrets = model && 'api' in model ? secretsOf(model) : [];

  const checks: (Verdict & { check: CheckName })[] = [];
  const report: Report = (check, { status, detail, fix }) => {
    const verdict = { status, detail: redact(detail, secrets), fix: fix && redact(fix, secrets) };
    checks.push({ check, ...verdict });
    if (!flags.json) outLines(linesOf(check, verdict));
  };

  await checkMachine(ledger, engine, report);
  if (model && 'api' in model) await checkModel(model, engine, flags.timeout, report);
  else if (model) report('key', model);
  const reason = model
    ? 'Not checked, because of a failure above.'
    : 'The config file has an adapter or an AI SDK model.';
  for (const name of MODEL_CHECKS) if (!checks.some(({ check }) => check === name)) report(name, skipped(reason));

  const failures = checks.filter(({ status }) => status === 'failed').map(({ check }) => check);
  if (flags.json) outJson({ ok: failures.length === 0, checks });
  else outLines(['', failures.length === 0 ? 'Nothing failed.' : `Failed: ${failures.join(', ')}.`]);
  process.exitCode = failures.length === 0 ? EXIT.completed : EXIT.other;
}
