# A small language model.
_target_: own_decoder.Decoder
