export const MODEL_CHECKS = ['server', 'key', 'model', 'streaming', 'tools', 'usage', 'price', 'window'] as const;

export type CheckName = 'node' | 'sqlite' | 'ledger' | 'sandbox' | (typeof MODEL_CHECKS)[number];

export interface Verdict {
  status: 'ok' | 'warning' | 'failed' | 'skipped';
  detail: string;
  /** What to do, where the detail does not say. */
  fix?: string;
}

export type Report = (check: CheckName, verdict: Verdict) => void;

export const ok = (detail: string): Verdict => ({ status: 'ok', detail });
export const skipped = (detail: string): Verdict => ({ status: 'skipped', detail });
export const warning = (detail: string, fix?: string): Verdict => ({ status: 'warning', detail, fix });
export const failed = (detail: string, fix?: string): Verdict => ({ status: 'failed', detail, fix });
