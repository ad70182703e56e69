-- Asks for each service in turn, and counts the replies that hold a service's first and last instance.
-- Arguments: the path with %s for the service, the number of services, the instances in each.

local requests, turn, last_suffix, worker = {}, 0, nil, nil
correct, wrong = 0, 0

function setup(thread)
  worker = thread
end

function init(args)
  for service = 0, tonumber(args[2]) - 1 do
    requests[service + 1] = wrk.format("GET", args[1]:format(("svc-%05d"):format(service)))
  end
  last_suffix = "-" .. (tonumber(args[3]) - 1) .. '"'
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  local at = status == 200 and body:find("svc-", 1, true)
  local name = at and body:sub(at, at + 8)
  if name and body:find(name .. '-0"', at, true) and body:find(name .. last_suffix, at, true) then
    correct = correct + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(("tally %d %d %d %d"):format(worker:get("correct"), worker:get("wrong"), lost, summary.duration))
end
