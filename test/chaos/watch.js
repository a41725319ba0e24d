/** Checks the design's promises about events as they come, and calls `fault` for each one broken. */
export function watchEvents(fault) {
  const engines = new Map();

  function see(event) {
    const { engineId, type } = event;
    const fresh = { seq: 0, state: 'idle', started: 0, tools: new Set(), blocks: new Set(), text: undefined };
    const engine = type === 'engine_spawned' ? fresh : (engines.get(engineId) ?? fresh);
    const expect = (holds, what) => holds || fault(`${engineId}, at ${type}: ${what}`);
    engines.set(engineId, engine);
    expect(event.seq > engine.seq, 'seq did not rise');
    engine.seq = event.seq;

    if (type === 'state_changed') {
      expect(event.from === engine.state, `left ${event.from}, but was ${engine.state}`);
      engine.state = event.to;
    } else if (type === 'task_started') expect(++engine.started === 1, 'two calls at once');
    else if (type === 'task_progressed' || type === 'text_reset')
      Object.assign(engine, { text: '', blocks: new Set() });
    else if (type === 'text_delta') engine.text += event.text;
    else if (type === 'block_start') engine.blocks.add(event.id);
    else if (type === 'block_end') expect(engine.blocks.delete(event.id), 'a block ended that had not started');
    else if (type === 'tool_start')
      expect(!engine.tools.has(event.callId) && engine.tools.add(event.callId), 'a tool started twice');
    else if (type === 'tool_end') expect(engine.tools.delete(event.callId), 'a tool ended that had not started');
    else if (type === 'turn_complete') {
      const { status, reason, error, text, messages } = event.result;
      const ids = messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id));
      expect(ids.join() === messages.flatMap(({ callId }) => callId ?? []).join(), 'calls and results do not match');
      if (status === 'completed') {
        expect(engine.tools.size + engine.blocks.size === 0, 'a tool or a block never ended');
        expect(
          engine.text === undefined || engine.text === text,
          `the pieces "${engine.text}" are not the text "${text}"`,
        );
      }
      // A cancel, or a ledger that cannot open the task, may end a call before it starts.
      const mayBeEarly = status === 'cancelled' || /^ledger_/.test(error?.code);
      expect(engine.started === 1 || mayBeEarly, `a call ended ${status} that had not started: ${reason}`);
      Object.assign(engine, { ...fresh, seq: engine.seq, state: engine.state });
    }
  }

  function end() {
    for (const [id, { started, state }] of engines)
      if (started || state !== 'stopped') fault(`${id} was left ${state}, with ${started} calls`);
  }

  return { see, end };
}
