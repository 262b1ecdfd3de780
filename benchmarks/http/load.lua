-- For wrk: post the lines of a file in turn. A second argument is each connection's mean pause, in milliseconds.

local requests = {}
local sent = 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
  local pause = tonumber(args[2])
  if pause > 0 then
    -- Exponential pauses on many connections make the arrivals independent, as those of customers are.
    delay = function() return math.floor(0.5 - pause * math.log(1 - math.random())) end
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "seconds": %f, "refused": %d, "lost": %d, "p50": %f, "p90": %f, "p99": %f, "slowest": %f}\n',
    summary.requests, summary.duration / 1e6, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(90) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3
  ))
end
