export const API = '/api/agents/support/chat';

/** Throws as the AI SDK does: with the server's words, and a `statusCode`. */
async function request(path, method = 'GET') {
  const response = await fetch(API + path, { method });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { statusCode: response.status });
  return response.status === 204 ? undefined : response.json();
}

export const listChats = () => request('');
export const loadMessages = (id) => request(`/${id}/messages`);
export const cancelReply = (id) => request(`/${id}/cancel`, 'POST');
export const deleteChat = (id) => request(`/${id}`, 'DELETE');

/** The server has said no, so asking again will not help. */
export const isRefusal = ({ statusCode }) => statusCode >= 400 && statusCode < 500;

export function describe(error) {
  if (error.statusCode === 401) return 'You are signed out. Reload the page.';
  return isRefusal(error) ? error.message : 'The server cannot be reached. Try again.';
}
