"""Why a pod can't be scheduled. `diagnosis.obstacle_for` is the way in."""
