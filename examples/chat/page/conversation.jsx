import { useChat } from '@ai-sdk/react';
import { useEffect, useRef, useState } from 'react';
import { cancelReply, describe } from './api.js';
import { Message } from './message.jsx';
import { openSession } from './session.js';

const SUGGESTIONS = ['Where is my order?', 'Refund my order', 'Change the delivery day', 'Trace my parcel'];

/** Keeps the end in view as it grows, unless the reader has scrolled away from it. */
function useFollowing() {
  const scroller = useRef();
  const position = useRef({ follows: true, top: 0 });
  const [isAway, setIsAway] = useState(false);

  function follow() {
    position.current.follows = true;
    scroller.current.scrollTop = scroller.current.scrollHeight;
  }

  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) {
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 24;
    // Text that has just arrived also leaves the view short of the end, but only the reader moves it up.
    const follows = isAtEnd || (position.current.follows && scrollTop >= position.current.top);
    position.current = { follows, top: scrollTop };
    setIsAway(!follows);
  }

  useEffect(() => {
    const element = scroller.current;
    const observer = new ResizeObserver(() => {
      if (position.current.follows) element.scrollTop = element.scrollHeight;
    });
    for (const each of [element, element.firstChild]) observer.observe(each);
    return () => observer.disconnect();
  }, []);

  return { scroller, isAway, follow, onScroll };
}

export function Conversation({ id, onChange }) {
  const [draft, setDraft] = useState('');
  const [notice, setNotice] = useState();
  const [session] = useState(() => openSession(id, { onNotice: setNotice, onReturn: setDraft, onChange }));
  const chat = useChat({ chat: session.chat });
  const { scroller, isAway, follow, onScroll } = useFollowing();
  const isBusy = chat.status !== 'ready' || (notice !== undefined && !notice.isError);

  useEffect(() => {
    void session.sync();
    return session.close;
  }, [session]);

  useEffect(() => {
    if (chat.status === 'streaming') onChange();
  }, [chat.status, onChange]);

  function send(text) {
    if (isBusy || text.trim() === '') return;
    setDraft('');
    session.send(text);
    follow();
  }

  function onKeyDown(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send(draft);
  }

  // `chat.stop()` would only hang up. This ends the task, and its stream then ends by itself.
  const stop = () => cancelReply(id).catch((error) => setNotice({ text: describe(error), isError: true }));

  return (
    <main>
      <div className="scroller" ref={scroller} onScroll={onScroll}>
        <div className="messages" role="log" aria-busy={isBusy}>
          {chat.messages.length === 0 && (
            <div className="welcome">
              <h2>How can we help?</h2>
              {SUGGESTIONS.map((text) => (
                <button type="button" key={text} onClick={() => send(text)}>
                  {text}
                </button>
              ))}
            </div>
          )}
          {chat.messages.map((message) => (
            <Message
              key={message.id}
              message={message}
              chat={chat}
              canAct={!isBusy && message === chat.messages.at(-1)}
            />
          ))}
          {isBusy && !notice && <p className="quiet working">Working…</p>}
        </div>
      </div>
      <footer>
        {isAway && (
          <button type="button" className="latest" onClick={follow}>
            Jump to latest
          </button>
        )}
        {notice && (
          <p role="alert" className={notice.isError ? 'problem' : 'notice'}>
            {notice.text}
          </p>
        )}
        <div className="composer">
          <textarea
            aria-label="Message"
            placeholder="Write a message"
            rows={1}
            value={draft}
            onChange={(event) => setDraft(event.target.value)}
            onKeyDown={onKeyDown}
          />
          {isBusy ? (
            <button key="stop" type="button" onClick={stop}>
              Stop
            </button>
          ) : (
            <button type="button" className="primary" disabled={draft.trim() === ''} onClick={() => send(draft)}>
              Send
            </button>
          )}
        </div>
      </footer>
    </main>
  );
}
