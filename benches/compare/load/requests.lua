-- wrk's script. With no arguments it leaves wrk its fastest path, one fixed request. Otherwise it takes:
--   a format for the path, filled with [a namespace's number,] a room's or note's number, and a serial number
--   how many rooms or notes to choose from
--   how many namespaces hold the notes, or 0 for rooms
--   a random seed
-- There is no response(): with one, wrk would copy every header and body into Lua.

function init(args)
  if not args[1] then
    return
  end
  local template = wrk.format("GET", args[1])
  local last, namespaces = tonumber(args[2]) - 1, tonumber(args[3])
  local format, random = string.format, math.random
  local serial = 0
  math.randomseed(tonumber(args[4]))

  function request()
    local index = random(0, last)
    serial = serial + 1
    if namespaces == 0 then
      return format(template, index, serial)
    end
    return format(template, index % namespaces, index, serial)
  end
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"microseconds":%d,"refusals":%d,"socket_errors":%d}',
    summary.requests,
    summary.duration,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout
  ))
end
