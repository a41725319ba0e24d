// What a person can do to a run, or to any node of it.

import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { nameOf } from '../../core/ids.js';
import { tokensOf } from '../../core/usage.js';
import { safe } from '../../core/visible.js';
import type { NodeView } from '../../ledger/views.js';
import { ask } from './api.js';
import { cost, count } from './format.js';
import { useAction } from './hooks.js';
import { Problem } from './parts.js';
import { linkTo, type Route } from './route.js';

interface DialogProps {
  title: string;
  confirm: string;
  danger?: boolean;
  onConfirm(form: FormData): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

function Dialog({ title, confirm, danger, onConfirm, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          void action.run(() => onConfirm(form).then(close));
        }}
      >
        <h2>{title}</h2>
        {children}
        <Problem message={action.error} />
        <div class="buttons">
          <button type="button" onClick={close}>
            Back
          </button>
          <button type="submit" class={danger ? 'danger' : 'primary'} disabled={action.busy}>
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

function BudgetDialog({ node, onClose }: { node: NodeView; onClose(): void }) {
  const [{ id, budget }] = useState(node);
  function save(form: FormData) {
    const limit = (name: string) => (form.get(name) === '' ? undefined : Number(form.get(name)));
    return ask('setBudget', { id, budget: { usd: limit('usd'), tokens: limit('tokens') } });
  }
  return (
    <Dialog title={`Budget of ${safe(nameOf(id))}`} confirm="Set budget" onConfirm={save} onClose={onClose}>
      <label>
        Dollars <small>{cost(node.spent)} spent</small>
        <input
          name="usd"
          type="number"
          min="0"
          step="any"
          placeholder="No limit"
          defaultValue={String(budget?.usd ?? '')}
        />
      </label>
      <label>
        Tokens <small>{count(tokensOf(node.spent))} spent</small>
        <input name="tokens" type="number" min="0" placeholder="No limit" defaultValue={String(budget?.tokens ?? '')} />
      </label>
      <p class="muted">
        It covers everything below too, from the next request on. Work that has already paused goes on when its program
        resumes it, or with <code>rookery resume</code>.
      </p>
    </Dialog>
  );
}

function CopyLink({ route }: { route: Route }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    const { href } = new URL(linkTo(route), location.href);
    try {
      await navigator.clipboard.writeText(href);
      setCopied(true);
      setTimeout(setCopied, 1500, false);
    } catch {
      // There is no clipboard on plain HTTP away from loopback.
      prompt('Copy this link', href);
    }
  }
  return (
    <button type="button" title="The link holds the token" onClick={copy}>
      {copied ? 'Copied' : 'Copy link'}
    </button>
  );
}

export function Controls({ node, route, cancellable }: { node: NodeView; route: Route; cancellable: boolean }) {
  const [open, setOpen] = useState<'budget' | 'cancel'>();
  const onClose = () => setOpen(undefined);
  const cancel = `Cancel ${node.parentId === null ? 'run' : node.kind}`;
  return (
    <div class="buttons">
      <CopyLink route={route} />
      <button type="button" onClick={() => setOpen('budget')}>
        Budget
      </button>
      {cancellable && (
        <button type="button" class="bad" onClick={() => setOpen('cancel')}>
          {cancel}
        </button>
      )}
      {open === 'budget' && <BudgetDialog node={node} onClose={onClose} />}
      {open === 'cancel' && (
        <Dialog
          title={`Cancel ${safe(nameOf(node.id))}?`}
          confirm={cancel}
          danger
          onConfirm={() => ask('cancel', { id: node.id })}
          onClose={onClose}
        >
          <p class="muted">This ends its work and all the work below it. Finished steps stay in the ledger.</p>
        </Dialog>
      )}
    </div>
  );
}

export function Steer({ node, onSent }: { node: NodeView; onSent(): void }) {
  const [text, setText] = useState('');
  const action = useAction();
  async function send() {
    await ask('send', { nodeId: node.id, text });
    setText((latest) => (latest === text ? '' : latest));
    onSent();
  }
  return (
    <form
      class="steer"
      onSubmit={(event) => {
        event.preventDefault();
        if (text.trim()) void action.run(send);
      }}
    >
      <Problem message={action.error} />
      <textarea
        rows={1}
        aria-label="Steering message"
        placeholder="Steer this engine…"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
          event.preventDefault();
          event.currentTarget.form?.requestSubmit();
        }}
      />
      <button type="submit" disabled={action.busy || !text.trim()}>
        Send
      </button>
    </form>
  );
}
