// One open conversation. The server has the truth, so after any break this reads the history again and rejoins the reply.
import { Chat } from '@ai-sdk/react';
import { DefaultChatTransport, generateId, isToolUIPart } from 'ai';
import { API, describe, isRefusal, loadMessages } from './api.js';

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A `waitFor` is the one kind of call that the server leaves to the page. */
export const isQuestion = (part) => part.state === 'input-available' && part.providerExecuted === false;

function hasAllAnswers({ messages }) {
  const { metadata, parts } = messages.at(-1);
  const calls = parts.filter(isToolUIPart);
  const isAnswered = (part) => part.state === 'approval-responded' || part.providerExecuted === false;
  const isOpen = (part) => part.state === 'approval-requested' || isQuestion(part);
  return metadata?.status === 'waiting' && calls.some(isAnswered) && !calls.some(isOpen);
}

function isAtRest(messages) {
  const statuses = messages.map(({ metadata }) => metadata?.status ?? 'unfinished');
  return statuses.at(-1) !== 'unfinished' || statuses.includes('waiting');
}

/** `onNotice` gets what to tell the user, or nothing once all is well. `onReturn` gets the text of a message that was refused. */
export function openSession(id, { onNotice, onReturn, onChange }) {
  let unsent;
  let isSyncing = false;
  let isClosed = false;

  const chat = new Chat({
    id,
    transport: new DefaultChatTransport({ api: API }),
    sendAutomaticallyWhen: hasAllAnswers,
    onError(error) {
      if (isRefusal(error)) refuse(error);
    },
    onFinish({ finishReason }) {
      if (finishReason) unsent = undefined;
      else setTimeout(sync);
      onChange();
    },
  });

  function refuse(error) {
    onNotice({ text: describe(error), isError: true });
    if (unsent) onReturn(unsent.parts[0].text);
    unsent = undefined;
  }

  /** Resolves with whether there is nothing more to wait for. */
  async function catchUp() {
    const stored = await loadMessages(id);
    if (isClosed || chat.status === 'submitted' || chat.status === 'streaming') return true;
    onNotice((notice) => (notice?.isError ? notice : undefined));
    chat.clearError();
    chat.messages = stored;
    if (stored.some((message) => message.id === unsent?.id)) unsent = undefined;
    // It keeps its id, so it is answered once even if the first try does arrive.
    if (unsent) await chat.sendMessage(unsent);
    else if (isAtRest(stored)) return true;
    else await chat.resumeStream();
    return !chat.error && !unsent && isAtRest(chat.messages);
  }

  async function sync() {
    if (isSyncing) return;
    isSyncing = true;
    for (let waitMs = 200; !isClosed; waitMs = Math.min(waitMs * 2, 3000)) {
      try {
        if (await catchUp()) break;
      } catch (error) {
        if (isRefusal(error)) {
          refuse(error);
          break;
        }
        onNotice({ text: 'The connection is lost. Reconnecting…' });
      }
      await pause(waitMs);
    }
    isSyncing = false;
  }

  return {
    chat,
    sync,
    send(text) {
      onNotice(undefined);
      unsent = { id: generateId(), role: 'user', parts: [{ type: 'text', text }] };
      void chat.sendMessage(unsent);
    },
    /** Leaves the reply running on the server. */
    close() {
      isClosed = true;
      void chat.stop();
    },
  };
}
