// The limits of a run, an engine, an item or an account. Nothing is saved over limits that this dialog has not shown.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { type AccountBudget, tokensOf, type Usage } from '../../core/usage.js';
import { Dialog } from './dialog.js';
import { cost, count } from './format.js';
import { Name } from './text.js';

type Field = keyof AccountBudget;

interface Props {
  name: string;
  budget?: AccountBudget;
  spent: Usage;
  /** It may have a period, as an account's does. */
  renews?: boolean;
  /** Resolves with the present limits if they are not those in `was`. */
  save(budget: AccountBudget, was: AccountBudget): Promise<AccountBudget | null>;
  onClose(): void;
  children: ComponentChildren;
}

function inWords({ usd, tokens, per }: AccountBudget): string {
  const limits = [usd !== undefined && `$${usd}`, tokens !== undefined && `${count(tokens)} tokens`].filter(Boolean);
  return limits.length === 0 ? 'no limit' : `${limits.join(' and ')}${per ? ` a ${per}` : ''}`;
}

export function BudgetDialog({ name, budget, spent, renews, save, onClose, children }: Props) {
  const [was, setWas] = useState<AccountBudget>({ usd: budget?.usd, tokens: budget?.tokens, per: budget?.per });
  const [typed, setTyped] = useState<Partial<Record<Field, string>>>({});
  const textOf = (field: Field) => typed[field] ?? String(was[field] ?? '');
  const bind = (field: Field) => ({
    value: textOf(field),
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      setTyped({ ...typed, [field]: currentTarget.value }),
  });

  async function confirm() {
    const limit = (field: Field) => (textOf(field) === '' ? undefined : Number(textOf(field)));
    const per = (textOf('per') || undefined) as AccountBudget['per'];
    const present = await save({ usd: limit('usd'), tokens: limit('tokens'), per }, was);
    if (!present) return;
    setWas(present);
    throw new Error(
      `Not saved: the budget has meanwhile been set to ${inWords(present)}. Check the limits above, and set it again.`,
    );
  }

  return (
    <Dialog
      title={
        <>
          Budget of <Name text={name} />
        </>
      }
      confirm="Set budget"
      onConfirm={confirm}
      onClose={onClose}
    >
      <label>
        Dollars <small>{cost(spent)} spent</small>
        <input type="number" min="0" step="any" placeholder="No limit" {...bind('usd')} />
      </label>
      <label>
        Tokens <small>{count(tokensOf(spent))} spent</small>
        <input type="number" min="0" placeholder="No limit" {...bind('tokens')} />
      </label>
      {renews && (
        <label>
          Renews
          <select {...bind('per')}>
            <option value="">Never</option>
            <option value="day">Each day (UTC)</option>
            <option value="month">Each month (UTC)</option>
          </select>
        </label>
      )}
      <p class="muted">{children}</p>
    </Dialog>
  );
}
