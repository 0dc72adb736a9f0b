-- For nvim-dap. Put this in init.lua, and name your own profile in place of "big".
local dap = require("dap")

dap.adapters.dbg = {
  type = "executable",
  command = "dbg",
  args = { "dap" },
  -- A job may wait in a queue.
  options = { initialize_timeout_sec = 24 * 3600, disconnect_timeout_sec = 30 },
}

local configurations = {
  {
    name = "MPI on this machine",
    type = "dbg",
    request = "launch",
    launcher = "mpirun -n 4",
    program = "${workspaceFolder}/a.out",
  },
  { name = "Wait for dbg --connect", type = "dbg", request = "attach", profile = "big", listen = true },
}
for _, language in ipairs({ "c", "cpp", "cuda", "fortran" }) do
  dap.configurations[language] = configurations
end
