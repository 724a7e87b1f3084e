# Two layers of attention.
_target_: own_attention.Attending
plain: false
