"""GGOV1, the general governor: the lowest of three fuel demands, for speed, load and acceleration, wins.

Sources: OpenIPSL's and GridPACK's GGOV1. The two integrators track the winning demand as in GridPACK.
"""

from stvs_sim.devices.blocks import dead_band, ratio, where
from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.governors.base import TURBINE_RATING, Governor

STEP = 0.01  # s; a lag in place of the simulator's time step, which is part of the diagram


class GGOV1(Governor):
    layout = (
        Parameter("Rselect", "", "droop on: 1 power, -1 valve, -2 demand, 0 nothing", choices=(1, 0, -1, -2)),
        Parameter("Flag", "", "1 if the fuel flow goes with speed", choices=(0, 1)),
        Parameter("R", "pu", "droop"),
        Parameter("Tpelec", "s", "power transducer"),
        Parameter("maxerr", "pu", "greatest speed error"),
        Parameter("minerr", "pu", "least speed error"),
        Parameter("Kpgov", "pu", "proportional gain"),
        Parameter("Kigov", "1/s", "integral gain"),
        Parameter("Kdgov", "s", "derivative gain"),
        Parameter("Tdgov", "s", "derivative's lag"),
        Parameter("Vmax", "pu", "greatest valve opening"),
        Parameter("Vmin", "pu", "least valve opening"),
        Parameter("Tact", "s", "actuator"),
        Parameter("Kturb", "pu", "turbine gain", positive=True),
        Parameter("Wfnl", "pu", "fuel flow at no load"),
        Parameter("Tb", "s", "turbine's lag"),
        Parameter("Tc", "s", "turbine's lead"),
        Parameter("Teng", "s", "a diesel engine's delay"),
        Parameter("Tfload", "s", "load limiter's lag"),
        Parameter("Kpload", "pu", "load limiter's proportional gain"),
        Parameter("Kiload", "1/s", "load limiter's integral gain"),
        Parameter("Ldref", "pu", "load limit"),
        Parameter("Dm", "pu", "turbine damping or, below 0, the exponent of speed in the temperature"),
        Parameter("Ropen", "pu/s", "greatest opening speed"),
        Parameter("Rclose", "pu/s", "greatest closing speed, below 0"),
        Parameter("Kimw", "1/s", "power controller's gain"),
        Parameter("Aset", "pu/s", "acceleration limit"),
        Parameter("Ka", "pu", "acceleration limiter's gain, or 0 for none"),
        Parameter("Ta", "s", "acceleration limiter's lag"),
        TURBINE_RATING,
        Parameter("db", "pu", "dead band of the speed error"),
        Parameter("Tsa", "s", "temperature's lead"),
        Parameter("Tsb", "s", "temperature's lag"),
        Parameter("_Rup", "pu/s", "greatest rise of the load limit, which no run changes"),
        Parameter("_Rdown", "pu/s", "greatest fall of the load limit"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(values["Tdgov"] > 0 or not values["Kdgov"], "Tdgov above 0, or Kdgov = 0")
        site.require(values["Ta"] > 0 or not values["Ka"], "Ta above 0, or Ka = 0")

    def define(self) -> None:
        self.constant("valve0", "pm0 / Kturb + Wfnl")
        demands = self._speed_demand(), self._load_demand(), self._acceleration_demand()
        self.low_gate("lower", *demands[:2])
        self.low_gate("lowest", "lower", demands[2])
        self.limit("demand", "lowest", "Vmin", "Vmax")
        self.lag("last_demand", "demand", STEP, start="valve0")
        self.lag("valve", "demand", "Tact", rates=("Rclose", "Ropen"), start="valve0")
        self.signal("fuel", "valve * (1 + Flag * dw)")
        self.lead_lag("burnt", "fuel", "-Teng / 2", "Teng / 2")  # Padé's form of the delay
        self.lead_lag("shaft", "Kturb * (burnt - Wfnl)", "Tc", "Tb")
        self.signal("pm", f"shaft - {where('Dm > 0', 'Dm', 0)} * dw")

    def _speed_demand(self) -> str:
        self.input("Pe", "syn")
        self.start_of("Pe0", "syn", "Pe")
        self.lag("excess", "(Pe - Pe0) / turbine", "Tpelec")
        self.integrator("trim", "-Kimw * excess", 1, "-1.1 * R", "1.1 * R", start=0)
        feedbacks = {1: "excess", -1: "(valve - valve0)", -2: "(last_demand - valve0)"}
        droop = " + ".join(
            f"{self.option(f'droop{code + 2}', 'Rselect', code)} * {signal}"
            for code, signal in feedbacks.items()
        )
        self.signal("offset", f"trim - R * ({droop}) - dw")
        self.limit("error", where("db > 0", dead_band("offset", "-db", "db"), "offset"), "minerr", "maxerr")
        self.washout("derivative", "error", "Kdgov", "Tdgov")
        return self._tracking_pi("speed", "error", "Kpgov", "Kigov", "derivative")

    def _load_demand(self) -> str:
        self.starts_within("load", "pm0", None, "Ldref")
        self.constant("exponent", where("Dm < 0", "Dm", 0))
        self.lead_lag("heat", "fuel * exp(exponent * log(omega))", "Tsa", "Tsb")
        self.lag("temperature", "heat", "Tfload")
        self.signal("margin", "Ldref / Kturb + Wfnl - temperature")
        demand = self._tracking_pi("thermal", "margin", "Kpload", "Kiload", "0")
        self.constant("ceiling", where("valve0 > 1", "valve0", 1))
        # With no gain, the limiter would hold the valve where it started.
        limited = where("Kpload + Kiload > 0", where(f"{demand} > ceiling", "ceiling", demand), "Vmax")
        return self.signal("load_demand", limited)

    def _acceleration_demand(self) -> str:
        self.washout("acceleration", "dw", 1, "Ta")
        rising = f"last_demand + {STEP} * Ka * (Aset - acceleration)"
        return self.signal("acceleration_demand", where("Ka > 0", rising, "Vmax"))

    def _tracking_pi(self, name: str, error: str, kp: str, ki: str, plus: str) -> str:
        """A controller whose integral follows the valve's demand, so that it is ready to take over."""
        self.constant(f"{name}_kp", where(f"{kp} > 0", kp, f"{2 * STEP} * {ki}"))
        self.constant(f"{name}_reset", ratio(ki, f"{name}_kp"))
        self.integrator(f"{name}_x", f"{name}_reset * (demand - {name}_x - {plus})", start="valve0")
        return self.signal(f"{name}_demand", f"{name}_kp * {error} + {name}_x + {plus}")
