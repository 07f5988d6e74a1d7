std = "luajit"
-- wrk provides the first, and calls the others.
read_globals = { "wrk" }
globals = { "init", "request", "done" }
