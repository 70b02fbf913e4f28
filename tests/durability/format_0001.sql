-- A SQLite database as planfold 0.1.0 left it when it was killed. It must never be changed.
BEGIN TRANSACTION;
CREATE TABLE decisions (
	run_id TEXT NOT NULL,
	request_id TEXT NOT NULL,
	decision TEXT NOT NULL,
	PRIMARY KEY (run_id, request_id),
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "decisions" VALUES('run_0663717a508a2454631ef429','req_d934d77c87330003','{"request_id":"req_d934d77c87330003","decision":"approve","value":null}');
INSERT INTO "decisions" VALUES('run_0663717a508a2454631ef429','req_f2fd87ad40c0213f','{"request_id":"req_f2fd87ad40c0213f","decision":"approve","value":null}');
CREATE TABLE entries (
	run_id TEXT NOT NULL,
	seq INTEGER NOT NULL,
	type TEXT NOT NULL,
	event TEXT NOT NULL,
	"key" TEXT,
	data TEXT,
	PRIMARY KEY (run_id, seq),
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',1,'run.started','{"run_id":"run_0663717a4821e15f2be83323","seq":1,"time":"2026-12-25T08:54:54.305992Z","type":"run.started","goal":null,"strategy":"plan_execute"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',2,'plan.created','{"run_id":"run_0663717a4821e15f2be83323","seq":2,"time":"2026-12-25T08:54:54.319417Z","type":"plan.created","plan":{"steps":[{"id":"done","kind":"tool","tool":"look","args":{"name":"ledger"}}]}}',NULL,'{"state":{}}');
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',3,'step.started','{"run_id":"run_0663717a4821e15f2be83323","seq":3,"time":"2026-12-25T08:54:54.343812Z","type":"step.started","step_id":"done","kind":"tool","attempt":1,"tool":"look","args":{"name":"ledger"}}','call/done/1','{"tool_calls":1,"call":"59aa3ff3fb349d8113de1c72","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',4,'step.completed','{"run_id":"run_0663717a4821e15f2be83323","seq":4,"time":"2026-12-25T08:54:54.356367Z","type":"step.completed","step_id":"done","output":"LEDGER"}','end/done','{"returned":true,"call":"59aa3ff3fb349d8113de1c72","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',5,'judge.verdict','{"run_id":"run_0663717a4821e15f2be83323","seq":5,"time":"2026-12-25T08:54:54.363457Z","type":"judge.verdict","verdict":"finish","reason":"Every step completed."}','judged@0.0.0/finish',NULL);
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',6,'answer.delta','{"run_id":"run_0663717a4821e15f2be83323","seq":6,"time":"2026-12-25T08:54:54.368562Z","type":"answer.delta","text":"LEDGER"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a4821e15f2be83323',7,'run.finished','{"run_id":"run_0663717a4821e15f2be83323","seq":7,"time":"2026-12-25T08:54:54.368687Z","type":"run.finished","status":"completed","stop_reason":"answered","answer":"LEDGER","citations":[],"usage":{"model_calls":0,"tool_calls":1,"input_tokens":0,"output_tokens":0,"cost_usd":null},"error":null}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',1,'run.started','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":1,"time":"2026-12-25T08:54:54.417582Z","type":"run.started","goal":"Pay the rent.","strategy":"plan_execute"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',2,'memory.recalled','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":2,"time":"2026-12-25T08:54:54.421490Z","type":"memory.recalled","memory":"notes","blocks":["user"],"lessons":["45be04047bd2"]}','memory','{"blocks":{"user":"The shop is in Lyon."},"lessons":["Pay on Mondays."]}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',3,'model.called','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":3,"time":"2026-12-25T08:54:54.703469Z","type":"model.called","role":"planner","purpose":"plan","model":"scripted","input_tokens":2442,"output_tokens":64,"cost_usd":null,"seconds":0.2642}','model/plan@0.0.0/1','{"reply":{"message":{"role":"assistant","content":"{\"steps\": [{\"id\": \"each\", \"kind\": \"loop\", \"over\": [\"a\", \"b\"], \"steps\": [{\"id\": \"seen\", \"tool\": \"look\", \"args\": {\"name\": \"${item}\"}, \"depends_on\": []}]}, {\"id\": \"clerk\", \"kind\": \"agent\", \"goal\": \"Pay the rent.\", \"tools\": [\"pay\"], \"depends_on\": [\"each\"]}]}"},"input_tokens":2442,"output_tokens":64}}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',4,'plan.created','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":4,"time":"2026-12-25T08:54:54.704460Z","type":"plan.created","plan":{"steps":[{"id":"each","kind":"loop","over":["a","b"],"steps":[{"id":"seen","kind":"tool","tool":"look","args":{"name":"${item}"}}]},{"id":"clerk","depends_on":["each"],"kind":"agent","goal":"Pay the rent.","tools":["pay"]}]}}',NULL,'{"state":{}}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',5,'step.started','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":5,"time":"2026-12-25T08:54:54.708044Z","type":"step.started","step_id":"each","kind":"loop","attempt":1}','call/each/1',NULL);
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',6,'step.started','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":6,"time":"2026-12-25T08:54:54.708734Z","type":"step.started","step_id":"each[0].seen","kind":"tool","attempt":1,"tool":"look","args":{"name":"a"}}','call/each[0].seen/1','{"tool_calls":1,"call":"e0e7b95749e676d81189ff4c","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',7,'step.started','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":7,"time":"2026-12-25T08:54:54.708979Z","type":"step.started","step_id":"each[1].seen","kind":"tool","attempt":1,"tool":"look","args":{"name":"b"}}','call/each[1].seen/1','{"tool_calls":1,"call":"6a2b403003cb869252c12a04","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',8,'step.completed','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":8,"time":"2026-12-25T08:54:54.740354Z","type":"step.completed","step_id":"each[0].seen","output":"A"}','end/each[0].seen','{"returned":true,"call":"e0e7b95749e676d81189ff4c","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',9,'step.completed','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":9,"time":"2026-12-25T08:54:54.740804Z","type":"step.completed","step_id":"each[1].seen","output":"B"}','end/each[1].seen','{"returned":true,"call":"6a2b403003cb869252c12a04","effect":"read"}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',10,'step.completed','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":10,"time":"2026-12-25T08:54:54.743129Z","type":"step.completed","step_id":"each","output":["A","B"]}','end/each','{"returned":true,"call":"0f79b35f2d7351b127d97d58"}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',11,'step.started','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":11,"time":"2026-12-25T08:54:54.743357Z","type":"step.started","step_id":"clerk","kind":"agent","attempt":1}','call/clerk/1',NULL);
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',12,'model.called','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":12,"time":"2026-12-25T08:54:54.770070Z","type":"model.called","role":"executor","purpose":"step","model":"scripted","step_id":"clerk","input_tokens":252,"output_tokens":5,"cost_usd":null,"seconds":0.018}','model/clerk/turn1','{"reply":{"message":{"role":"assistant","tool_calls":[{"id":"call_1","name":"pay","args":{"name":"rent"}}]},"input_tokens":252,"output_tokens":5}}');
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',13,'input.required','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":13,"time":"2026-12-25T08:54:54.770460Z","type":"input.required","request_id":"req_98dfa6866abe4092","kind":"tool","step_id":"clerk","question":"Run pay(name=\"rent\")?","decisions":["approve","reject","edit"],"tool":"pay","args":{"name":"rent"}}','request/req_98dfa6866abe4092',NULL);
INSERT INTO "entries" VALUES('run_0663717a4a4c38f79c12d08e',14,'run.waiting','{"run_id":"run_0663717a4a4c38f79c12d08e","seq":14,"time":"2026-12-25T08:54:54.776637Z","type":"run.waiting"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',1,'run.started','{"run_id":"run_0663717a508a2454631ef429","seq":1,"time":"2026-12-25T08:54:54.832104Z","type":"run.started","goal":null,"strategy":"plan_execute"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',2,'plan.created','{"run_id":"run_0663717a508a2454631ef429","seq":2,"time":"2026-12-25T08:54:54.833856Z","type":"plan.created","plan":{"steps":[{"id":"fee","kind":"tool","tool":"pay","args":{"name":"fee"}},{"id":"tip","depends_on":["fee"],"kind":"tool","tool":"pay","args":{"name":"tip","held":true}}]}}',NULL,'{"state":{}}');
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',3,'input.required','{"run_id":"run_0663717a508a2454631ef429","seq":3,"time":"2026-12-25T08:54:54.836804Z","type":"input.required","request_id":"req_d934d77c87330003","kind":"tool","step_id":"fee","question":"Run pay(name=\"fee\")?","decisions":["approve","reject","edit"],"tool":"pay","args":{"name":"fee"}}','request/req_d934d77c87330003',NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',4,'run.waiting','{"run_id":"run_0663717a508a2454631ef429","seq":4,"time":"2026-12-25T08:54:54.837216Z","type":"run.waiting"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',5,'run.resumed','{"run_id":"run_0663717a508a2454631ef429","seq":5,"time":"2026-12-25T08:54:54.895672Z","type":"run.resumed"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',6,'input.received','{"run_id":"run_0663717a508a2454631ef429","seq":6,"time":"2026-12-25T08:54:54.895764Z","type":"input.received","request_id":"req_d934d77c87330003","kind":"tool","step_id":"fee","decision":"approve","value":null,"owner":"shop"}','decision/req_d934d77c87330003',NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',7,'step.started','{"run_id":"run_0663717a508a2454631ef429","seq":7,"time":"2026-12-25T08:54:54.906964Z","type":"step.started","step_id":"fee","kind":"tool","attempt":1,"tool":"pay","args":{"name":"fee"}}','call/fee/1','{"tool_calls":1,"call":"d73f1801598982db4c391c55","effect":"write"}');
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',8,'step.completed','{"run_id":"run_0663717a508a2454631ef429","seq":8,"time":"2026-12-25T08:54:54.915842Z","type":"step.completed","step_id":"fee","output":"paid fee"}','end/fee','{"returned":true,"call":"d73f1801598982db4c391c55","effect":"write"}');
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',9,'input.required','{"run_id":"run_0663717a508a2454631ef429","seq":9,"time":"2026-12-25T08:54:54.916533Z","type":"input.required","request_id":"req_f2fd87ad40c0213f","kind":"tool","step_id":"tip","question":"Run pay(name=\"tip\", held=true)?","decisions":["approve","reject","edit"],"tool":"pay","args":{"name":"tip","held":true}}','request/req_f2fd87ad40c0213f',NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',10,'run.waiting','{"run_id":"run_0663717a508a2454631ef429","seq":10,"time":"2026-12-25T08:54:54.917081Z","type":"run.waiting"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',11,'run.resumed','{"run_id":"run_0663717a508a2454631ef429","seq":11,"time":"2026-12-25T08:54:54.959837Z","type":"run.resumed"}',NULL,NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',12,'input.received','{"run_id":"run_0663717a508a2454631ef429","seq":12,"time":"2026-12-25T08:54:54.959890Z","type":"input.received","request_id":"req_f2fd87ad40c0213f","kind":"tool","step_id":"tip","decision":"approve","value":null,"owner":"shop"}','decision/req_f2fd87ad40c0213f',NULL);
INSERT INTO "entries" VALUES('run_0663717a508a2454631ef429',13,'step.started','{"run_id":"run_0663717a508a2454631ef429","seq":13,"time":"2026-12-25T08:54:54.968602Z","type":"step.started","step_id":"tip","kind":"tool","attempt":1,"tool":"pay","args":{"name":"tip","held":true}}','call/tip/1','{"tool_calls":1,"call":"cb64cb38fe2f599a280352cd","effect":"write"}');
CREATE TABLE items (
	namespace TEXT NOT NULL,
	"key" TEXT NOT NULL,
	value TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	updated_at DOUBLE NOT NULL,
	PRIMARY KEY (namespace, "key")
);
INSERT INTO "items" VALUES('planfold.memories.@shop.notes.','block/user','{"label": "user", "text": "The shop is in Lyon."}',1.79818889424174928664e+09,1.79818889424174928664e+09);
INSERT INTO "items" VALUES('planfold.memories.@shop.notes.','lesson/45be04047bd2','{"id": "45be04047bd2", "text": "Pay on Mondays.", "run_id": null}',1.79818889424917101858e+09,1.79818889424917101858e+09);
CREATE TABLE planfold_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT planfold_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "planfold_version" VALUES('0001');
CREATE TABLE recipes (
	owner TEXT NOT NULL,
	name TEXT NOT NULL,
	recipe TEXT NOT NULL,
	PRIMARY KEY (owner, name)
);
INSERT INTO "recipes" VALUES('shop','lookup','{"description":null,"params":{"what":"ledger"},"plan":{"steps":[{"id":"done","kind":"tool","tool":"look","args":{"name":"${params.what}"}}]},"tools":{"look":{"effect":"read","arguments":{"name":["string"]},"fields":[]}}}');
CREATE TABLE requests (
	run_id TEXT NOT NULL,
	request TEXT NOT NULL,
	PRIMARY KEY (run_id),
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "requests" VALUES('run_0663717a4821e15f2be83323','{"goal":null,"context":null,"constraints":null,"resources":null,"success_criteria":null,"metadata":{},"plan":{"steps":[{"id":"done","kind":"tool","tool":"look","args":{"name":"ledger"}}]},"recipe":null,"params":{},"strategy":"plan_execute","options":{},"tools":null,"judge":"auto","approve":"none","output_schema":null,"memory":null,"limits":{"max_plan_steps":20,"max_steps":1000,"max_replans":1,"max_rounds":1000,"max_model_calls":50,"max_tokens":null,"max_cost_usd":null,"max_seconds":600.0,"max_parallel":16,"max_depth":3}}');
INSERT INTO "requests" VALUES('run_0663717a4a4c38f79c12d08e','{"goal":"Pay the rent.","context":null,"constraints":null,"resources":null,"success_criteria":null,"metadata":{},"plan":null,"recipe":null,"params":{},"strategy":"plan_execute","options":{},"tools":null,"judge":"auto","approve":"writes","output_schema":null,"memory":"notes","limits":{"max_plan_steps":20,"max_steps":1000,"max_replans":1,"max_rounds":1000,"max_model_calls":50,"max_tokens":null,"max_cost_usd":null,"max_seconds":600.0,"max_parallel":16,"max_depth":3}}');
INSERT INTO "requests" VALUES('run_0663717a508a2454631ef429','{"goal":null,"context":null,"constraints":null,"resources":null,"success_criteria":null,"metadata":{},"plan":{"steps":[{"id":"fee","kind":"tool","tool":"pay","args":{"name":"fee"}},{"id":"tip","depends_on":["fee"],"kind":"tool","tool":"pay","args":{"name":"tip","held":true}}]},"recipe":null,"params":{},"strategy":"plan_execute","options":{},"tools":null,"judge":"auto","approve":"writes","output_schema":null,"memory":null,"limits":{"max_plan_steps":20,"max_steps":1000,"max_replans":1,"max_rounds":1000,"max_model_calls":50,"max_tokens":null,"max_cost_usd":null,"max_seconds":600.0,"max_parallel":16,"max_depth":3}}');
CREATE TABLE runs (
	id TEXT NOT NULL,
	owner TEXT NOT NULL,
	status TEXT NOT NULL,
	strategy TEXT NOT NULL,
	goal TEXT NOT NULL,
	summary TEXT NOT NULL,
	last_seq INTEGER NOT NULL,
	decision_count INTEGER NOT NULL,
	idempotency_key TEXT,
	request_digest TEXT,
	is_served BOOLEAN NOT NULL,
	epoch INTEGER NOT NULL,
	lease_until DOUBLE,
	crashes INTEGER NOT NULL,
	finished_at DOUBLE,
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('run_0663717a4821e15f2be83323','shop','completed','plan_execute','','{"id": "run_0663717a4821e15f2be83323", "status": "completed", "stop_reason": "answered", "goal": null, "strategy": "plan_execute", "progress": 100, "replan_count": 0, "usage": {"model_calls": 0, "tool_calls": 1, "input_tokens": 0, "output_tokens": 0, "cost_usd": null}, "error": null, "created_at": "2026-12-25T08:54:54.265893Z", "finished_at": "2026-12-25T08:54:54.368687Z"}',7,0,'72f1e703251fa57f8324cba8','e894f83b52925b866bd2e9dc',1,1,1.79818890229001069076e+09,0,1.79818889436890077594e+09);
INSERT INTO "runs" VALUES('run_0663717a4a4c38f79c12d08e','shop','waiting','plan_execute','pay the rent.','{"id": "run_0663717a4a4c38f79c12d08e", "status": "waiting", "stop_reason": null, "goal": "Pay the rent.", "strategy": "plan_execute", "progress": 50, "replan_count": 0, "usage": {"model_calls": 2, "tool_calls": 2, "input_tokens": 2694, "output_tokens": 69, "cost_usd": null}, "error": null, "created_at": "2026-12-25T08:54:54.407783Z", "finished_at": null}',14,0,NULL,NULL,1,1,1.79818890241300344463e+09,0,NULL);
INSERT INTO "runs" VALUES('run_0663717a508a2454631ef429','shop','running','plan_execute','','{"id": "run_0663717a508a2454631ef429", "status": "running", "stop_reason": null, "goal": null, "strategy": "plan_execute", "progress": 50, "replan_count": 0, "usage": {"model_calls": 0, "tool_calls": 2, "input_tokens": 0, "output_tokens": 0, "cost_usd": null}, "error": null, "created_at": "2026-12-25T08:54:54.816850Z", "finished_at": null}',13,2,NULL,NULL,1,3,1.79818890295100069047e+09,0,NULL);
CREATE INDEX runs_by_owner ON runs (owner, id);
CREATE INDEX runs_by_status ON runs (status, owner);
CREATE INDEX runs_by_end ON runs (finished_at);
CREATE UNIQUE INDEX runs_by_key ON runs (owner, idempotency_key);
COMMIT;
