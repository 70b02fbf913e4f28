// Holds a conversation through AG-UI's own client, and prints what that client then has.
const { HttpAgent } = require("@ag-ui/client");

async function main(url) {
  const agent = new HttpAgent({ url, headers: { Authorization: "Bearer shop-key" } });
  let interrupts = [];
  const watcher = {
    onRunFinishedEvent: ({ event }) => void (interrupts = event.outcome.interrupts ?? []),
  };
  for (const content of ["Where is order 7?", "Refund A1=5"]) {
    agent.addMessage({ id: content, role: "user", content });
    await agent.runAgent({}, watcher);
  }
  const payload = { approved: true };
  const resume = interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload }));
  await agent.runAgent({ resume }, watcher);
  console.log(JSON.stringify({ messages: agent.messages, state: agent.state }));
}

main(process.argv[2]);
