-- Writes in bulk: one command for each key, however many runs a batch touches.

local SLICE = 4000 -- unpack fails at 8,000 items. It is even, so that pairs stay together.
local changed = false
local removals, additions = {}, {}

local function write(...)
  changed = true
  return call(...)
end

local function enlist(lists, command, key)
  local list = lists[key]
  if not list then
    list = {command = command}
    lists[key] = list
  end
  return list
end

local function remove(command, key, member)
  local list = removals[key] or enlist(removals, command, key)
  list[#list + 1] = member
end

local function add(command, key, first, second)
  local list = additions[key] or enlist(additions, command, key)
  local size = #list
  list[size + 1] = first
  list[size + 2] = second
end

local function send(lists)
  for key, list in pairs(lists) do
    for first = 1, #list, SLICE do
      write(list.command, key, unpack(list, first, math.min(first + SLICE - 1, #list)))
    end
    lists[key] = nil
  end
end

-- Removals go first, so flush before removing something that may just have been added.
local function flush()
  send(removals)
  send(additions)
end

-- A queue is a zset, highest priority first. Redis breaks ties by member, so the serial leads the name.
local function queue_member(serial, name)
  return string.format('%016d', serial) .. name
end

-- The first `count` names across the lanes of one kind of queue.
local function queue_front(kind, lanes, count, above)
  local found, names = {}, {}
  if count <= 0 then return names end
  local bound = above and string.format('(%.17g', 0 - above) or '+inf'
  for _, lane in ipairs(lanes) do
    local front = call('ZRANGE', prefix .. kind .. lane, '-inf', bound, 'BYSCORE', 'LIMIT', 0, count, 'WITHSCORES')
    for i = 1, #front, 2 do
      found[#found + 1] = {tonumber(front[i + 1]), tonumber(front[i]:sub(1, 16)), front[i]}
    end
  end
  if #lanes > 1 then
    table.sort(found, function(a, b) return a[1] < b[1] or (a[1] == b[1] and a[2] < b[2]) end)
  end
  for i = 1, math.min(count, #found) do names[i] = found[i][3]:sub(17) end
  return names
end
