// Who a task runs for: the context that the user's code receives, and the accounts that pay.
import type { Awaitable } from './async.js';
import { type Check, type Checks, listOf, refuse } from './check.js';
import { messageOf } from './errors.js';
import { checkName } from './ids.js';
import { storable } from './storable.js';

/** Children and inner engines inherit both. */
export interface Customer<Context = unknown> {
  /** Plain JSON for your tools and other functions. It is stored with the task, and never sent to the model. */
  context?: Context;
  /** The accounts that pay for the task's model calls. */
  accounts?: string[];
}

/** An option's value, or a function that returns it, called each time that a task starts or wakes. */
export type PerTask<T, Context = unknown> = T | ((task: { context: Context }) => Awaitable<T>);

/** It is copied for every tool call, so it should hold ids and not large data. */
const MAX_CONTEXT_CHARACTERS = 65_536;
const MAX_ACCOUNTS = 16;

const checkContext: Check = (value, path) => {
  try {
    storable(value, path, MAX_CONTEXT_CHARACTERS);
  } catch (error) {
    refuse(messageOf(error));
  }
};

const checkAccounts: Check = (value, path) => {
  listOf(checkName)(value, path);
  if ((value as string[]).length > MAX_ACCOUNTS) refuse(`${path} may name at most ${MAX_ACCOUNTS} accounts.`);
};

export const CUSTOMER_CHECKS: Checks<Customer> = { context: checkContext, accounts: checkAccounts };

/** A copy, so that what the caller does to its own objects later changes nothing. Inherited accounts still pay. */
export function customerOf(own: Customer, inherited: Customer = {}): Customer {
  const context = own.context === undefined ? inherited.context : structuredClone(own.context);
  const accounts = own.accounts ? [...new Set([...(inherited.accounts ?? []), ...own.accounts])] : inherited.accounts;
  return { context, accounts };
}
