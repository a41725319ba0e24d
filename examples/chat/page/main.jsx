import { generateId } from 'ai';
import { useCallback, useEffect, useState } from 'react';
import { createRoot } from 'react-dom/client';
import { deleteChat, describe, listChats } from './api.js';
import { Conversation } from './conversation.jsx';
import './style.css';

/** The open conversation is named in the address, so that a reload comes back to it. */
function idInAddress() {
  if (!/^#[\w-]{1,100}$/.test(location.hash)) history.replaceState(null, '', `#${generateId()}`);
  return location.hash.slice(1);
}

function App() {
  const [id, setId] = useState(idInAddress);
  const [chats, setChats] = useState([]);
  const [problem, setProblem] = useState();
  const [showsList, setShowsList] = useState(false);
  // The conversation tells of a lost connection, and refreshes the list once it is back.
  const refresh = useCallback(() => void listChats().then(setChats, () => {}), []);

  useEffect(() => {
    const follow = () => setId(idInAddress());
    addEventListener('hashchange', follow);
    refresh();
    return () => removeEventListener('hashchange', follow);
  }, [refresh]);

  function open(next) {
    location.hash = next;
    setShowsList(false);
  }

  async function remove(chat) {
    if (!confirm(`Delete “${chat.title}” for good?`)) return;
    setProblem(await deleteChat(chat.id).catch(describe));
    if (chat.id === id) open(generateId());
    refresh();
  }

  return (
    <div className={showsList ? 'app shows-list' : 'app'}>
      <header>
        <button type="button" className="menu" aria-expanded={showsList} onClick={() => setShowsList(!showsList)}>
          Chats
        </button>
        <h1>Support</h1>
        <button type="button" onClick={() => open(generateId())}>
          New chat
        </button>
      </header>
      <nav aria-label="Conversations">
        {problem && (
          <p role="alert" className="problem">
            {problem}
          </p>
        )}
        {chats.length === 0 && <p className="quiet">No conversations yet.</p>}
        <ul>
          {chats.map((chat) => (
            <li key={chat.id} aria-current={chat.id === id}>
              <a href={`#${chat.id}`} onClick={() => setShowsList(false)}>
                {chat.title}
              </a>
              {chat.status === 'waiting' && <span className="badge">Needs you</span>}
              <button type="button" aria-label={`Delete ${chat.title}`} onClick={() => remove(chat)}>
                ×
              </button>
            </li>
          ))}
        </ul>
      </nav>
      <Conversation key={id} id={id} onChange={refresh} />
    </div>
  );
}

createRoot(document.getElementById('app')).render(<App />);
