import { getToolName, isToolUIPart } from 'ai';
import { memo } from 'react';
import Markdown from 'react-markdown';
import gfm from 'remark-gfm';
import { isQuestion } from './session.js';

const STATES = {
  'output-available': 'done',
  'output-error': 'failed',
  'output-denied': 'denied',
};

const json = (value) => JSON.stringify(value, null, 2);

const LINKS = {
  a: ({ href, children }) => (
    <a href={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  ),
};

// No images: loading one would send whatever the model had put in its address to another site.
const Text = memo(({ text }) => (
  <Markdown remarkPlugins={[gfm]} disallowedElements={['img']} components={LINKS}>
    {text}
  </Markdown>
));

function Step({ label, state, children }) {
  return (
    <details className={`step ${state}`}>
      <summary>
        {label} <span className="quiet">{state}</span>
      </summary>
      <pre>{children}</pre>
    </details>
  );
}

function Approval({ part, chat }) {
  const answer = (approved) => chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <fieldset className="card">
      <legend>Allow {getToolName(part)}?</legend>
      <pre>{json(part.input)}</pre>
      <button type="button" className="primary" onClick={() => answer(true)}>
        Approve
      </button>
      <button type="button" onClick={() => answer(false)}>
        Deny
      </button>
    </fieldset>
  );
}

function Question({ part, chat }) {
  const { question, choices = [] } = part.toolMetadata.data;
  const answer = (output) => chat.addToolOutput({ tool: getToolName(part), toolCallId: part.toolCallId, output });
  return (
    <form action={(form) => answer(form.get('answer'))}>
      <fieldset className="card">
        <legend>{question}</legend>
        {choices.map((choice) => (
          <button type="button" key={choice} onClick={() => answer(choice)}>
            {choice}
          </button>
        ))}
        <input name="answer" aria-label="Your answer" placeholder="Your answer" required />
        <button type="submit" className="primary">
          Answer
        </button>
      </fieldset>
    </form>
  );
}

function Part({ part, chat, canAct }) {
  if (part.type === 'text') return <Text text={part.text} />;
  if (part.type === 'reasoning')
    return (
      <Step label="Reasoning" state={part.state === 'done' ? 'done' : 'running'}>
        {part.text}
      </Step>
    );
  if (part.type === 'data-agent') {
    const { name, status, tool, text } = part.data;
    const state = { running: 'running', completed: 'done' }[status] ?? 'failed';
    return (
      <Step label={`Sub-agent ${name}`} state={state}>
        {text ?? tool}
      </Step>
    );
  }
  if (!isToolUIPart(part)) return null;
  const isOpen = part.state === 'approval-requested' || isQuestion(part);
  if (isOpen && canAct)
    return isQuestion(part) ? <Question part={part} chat={chat} /> : <Approval part={part} chat={chat} />;
  return (
    <Step label={getToolName(part)} state={STATES[part.state] ?? (isOpen ? 'unanswered' : 'running')}>
      {json({ input: part.input, output: part.output, error: part.errorText })}
    </Step>
  );
}

/** Only the last message can be acted on, and only while nothing is arriving. */
export function Message({ message: { role, parts, metadata = {} }, chat, canAct }) {
  if (role === 'user') return <p className="user">{parts.map(({ text }) => text).join('')}</p>;
  return (
    <article>
      {parts.map((part, index) => (
        <Part key={index} part={part} chat={chat} canAct={canAct} />
      ))}
      {metadata.status === 'cancelled' && <p className="quiet">Stopped.</p>}
      {metadata.status === 'failed' && <p className="problem">{metadata.error.message}</p>}
      {canAct && metadata.status !== 'waiting' && (
        <button type="button" className="again" onClick={() => chat.regenerate()}>
          {metadata.status === 'completed' ? 'Regenerate' : 'Try again'}
        </button>
      )}
    </article>
  );
}
