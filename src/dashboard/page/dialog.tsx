import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from './hooks.js';
import { Form, Problem } from './parts.js';

interface Props {
  title: ComponentChildren;
  confirm: string;
  danger?: boolean;
  /** If it rejects, the dialog stays open and says why. */
  onConfirm(): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

export function Dialog({ title, confirm, danger, onConfirm, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const action = useAction();
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <Form onSubmit={() => action.run(() => onConfirm().then(close))}>
        <h2 id={heading}>{title}</h2>
        {children}
        <Problem message={action.error} />
        <div class="buttons">
          <button type="button" onClick={close}>
            Back
          </button>
          <button type="submit" class={danger ? 'danger' : 'primary'} aria-disabled={action.busy}>
            {confirm}
          </button>
        </div>
      </Form>
    </dialog>
  );
}
