-- Carries out a batch of operations, with the arithmetic of counter.Ledger.
-- Every number is a big-endian double, and times are in microseconds.
--
-- KEYS     the sender's receipt, then the counter of each charge
-- ARGV[1]  serial, then for each operation: kind, count, count * (slot, amount, max, ttl)
-- reply    serial, then for each operation: which charge has a corrupt counter
--          or 0, and for a reservation count * (used, wait), with -1 for never
-- counter  n * (slot, amount, expires), soonest to expire first, then their sum
--
-- A counter stays packed, so the usual call looks only at its two ends.

local RESERVE, RELEASE = 0, 1
local MAX = 2 ^ 53 - 1
local SLOT = 24 -- bytes
local EMPTY = '\0\0\0\0\0\0\0\0'
local RECEIPT_SECONDS = '3600'
local pack, unpack, sub = struct.pack, struct.unpack, string.sub

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

-- Returns the position of a slot in counter c, or nil.
local function find(c, slot)
  local last = #c - 7 - SLOT
  if last < 1 then return nil end
  if unpack('>d', c, last) == slot then return last end
  local id, at = pack('>d', slot), 0
  repeat
    at = string.find(c, id, at + 1, true)
  until not at or at % SLOT == 1 and at < last
  return at
end

-- Returns a counter of the slots that are left when an amount has gone from
-- the sum. A sum that had stopped growing has to be counted again.
local function reduce(slots, sum, gone)
  if sum < MAX then return slots .. pack('>d', sum - gone) end
  sum = 0
  for at = 9, #slots, SLOT do
    sum = math.min(sum + unpack('>d', slots, at), MAX)
  end
  return slots .. pack('>d', sum)
end

-- Returns the live part of a stored counter, or false if it is corrupt.
local function load(key)
  local c = redis.pcall('GET', key)
  if not c then return EMPTY end
  if type(c) ~= 'string' or #c % SLOT ~= 8 then return false end
  local sum = unpack('>d', c, #c - 7)
  if not (sum >= 1 and sum <= MAX) then return false end
  local at, gone = 1, 0
  while at < #c - 7 do
    local amount, expires = unpack('>dd', c, at + 8)
    if expires > now then break end
    at, gone = at + SLOT, gone + amount
  end
  if at == 1 then return c end
  return reduce(sub(c, at, -9), sum, gone)
end

-- Returns the sum of counter c, and the time until an amount fits under max.
local function read(c, amount, max)
  local sum = unpack('>d', c, #c - 7)
  if max > MAX then return sum, 0 end
  if amount > max then return sum, -1 end
  local room = max - amount
  if sum == MAX then -- the true sum is unknown, so see which of the last slots may stay
    for at = #c - 7 - SLOT, 1, -SLOT do
      local held, expires = unpack('>dd', c, at + 8)
      room = room - held
      if room < 0 then return sum, expires - now end
    end
    return sum, 0
  end
  local excess, at, wait = sum - room, 1, 0
  while excess > 0 do
    if at >= #c - 7 then return sum, -1 end -- the sum is corrupt
    local held, expires = unpack('>dd', c, at + 8)
    excess, at, wait = excess - held, at + SLOT, expires - now
  end
  return sum, wait
end

local function add(c, slot, amount, ttl)
  local sum = math.min(unpack('>d', c, #c - 7) + amount, MAX)
  local expires = now + ttl
  local at, slots = find(c, slot), nil
  if at then
    local held, old = unpack('>dd', c, at + 8)
    amount, expires = math.min(amount + held, MAX), math.max(expires, old)
    slots = sub(c, 1, at - 1) .. sub(c, at + SLOT, -9)
  elseif amount > 0 then
    slots = sub(c, 1, -9)
  else
    return c
  end
  at = #slots
  while at > 0 and unpack('>d', slots, at - 7) > expires do at = at - SLOT end
  if at == #slots then return slots .. pack('>dddd', slot, amount, expires, sum) end
  return sub(slots, 1, at) .. pack('>ddd', slot, amount, expires) .. sub(slots, at + 1) .. pack('>d', sum)
end

local function release(c, slot, amount)
  local at = find(c, slot)
  if not at then return c end
  local held, expires = unpack('>dd', c, at + 8)
  local rest = held > amount and pack('>ddd', slot, held - amount, expires) or ''
  local slots = sub(c, 1, at - 1) .. rest .. sub(c, at + SLOT, -9)
  return reduce(slots, unpack('>d', c, #c - 7), math.min(held, amount))
end

-- Work out the whole batch before writing anything.
local request = ARGV[1]
local reply = {sub(request, 1, 8)}
local counters, changed = {}, {}
local at, base = 9, 1 -- charge i of an operation has the key KEYS[base + i]
while at < #request do
  local kind, count = unpack('>dd', request, at)
  local status, corrupt, fits = #reply + 1, 0, true
  reply[status] = EMPTY
  if kind == RESERVE or kind == RELEASE then
    for i = 1, count do
      local key = KEYS[base + i]
      local c = counters[key] or load(key)
      counters[key] = c
      if not c then c, corrupt = EMPTY, i end
      if kind == RESERVE then
        local sum, wait = read(c, unpack('>dd', request, at + 32 * i - 8))
        reply[status + i], fits = pack('>dd', sum, wait), fits and wait == 0
      end
    end
  end
  if corrupt > 0 then
    reply[status] = pack('>d', corrupt)
  elseif fits then
    for i = 1, count do
      local key = KEYS[base + i]
      local slot, amount, _, ttl = unpack('>dddd', request, at + 32 * i - 16)
      local c = counters[key]
      if kind == RELEASE then
        c = release(c, slot, amount)
      elseif kind ~= RESERVE then
        c, changed[key] = EMPTY, true
      elseif ttl > 0 then
        c = add(c, slot, amount, ttl)
      end
      if c ~= counters[key] then counters[key], changed[key] = c, true end
    end
  end
  at, base = at + 16 + 32 * count, base + count
end
reply = table.concat(reply)

-- A sender's serials only rise, so a batch that is not newer than the receipt
-- is a retry, or was given up. Either way it must change nothing.
local receipt = redis.call('SET', KEYS[1], reply, 'EX', RECEIPT_SECONDS, 'GET')
if receipt and unpack('>d', receipt) >= unpack('>d', reply) then
  redis.call('SET', KEYS[1], receipt, 'KEEPTTL')
  return receipt
end

for key in pairs(changed) do
  local c = counters[key]
  if #c > 8 then
    redis.call('SET', key, c, 'PXAT', string.format('%.0f', unpack('>d', c, #c - 15) / 1000 + 1))
  else
    redis.call('DEL', key)
  end
end
return reply
