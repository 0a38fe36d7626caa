# Attention on NumPy arrays, so that its kernels can be tested on every target without PyTorch.

cdef extern from "cpu/blockops.h" nogil:
    ctypedef struct bo_attention:
        const bo_tensor *query
        const bo_tensor *key
        const bo_tensor *value
        const bo_tensor *bias
        const bo_mask *dropout
        double scale
        bint is_causal
    bo_status bo_attend(const bo_attention *, const bo_tensor *, const bo_tensor *, const bo_executor *)
    bo_status bo_attend_backward(const bo_attention *, const bo_tensor *, const bo_tensor *,
                                 const bo_tensor *, const bo_tensor **, const bo_executor *)


@cython.final
cdef class Attention:
    cdef bo_attention call
    cdef held_tensor inputs[4]
    cdef tuple owners

    def __cinit__(self, cnp.ndarray query not None, cnp.ndarray key not None, cnp.ndarray value not None,
                  cnp.ndarray bias, Mask mask not None, double scale, bint is_causal):
        self.owners = query, key, value, bias, mask
        self.call.query = hold(&self.inputs[0], query, "query")
        self.call.key = hold(&self.inputs[1], key, "key")
        self.call.value = hold(&self.inputs[2], value, "value")
        self.call.bias = hold(&self.inputs[3], bias, "bias")
        self.call.dropout, self.call.scale, self.call.is_causal = &mask.mask, scale, is_causal

    def forward(self, out, log_sums):
        cdef held_tensor results[2]
        check(bo_attend(&self.call, hold_out(&results[0], out), hold_out(&results[1], log_sums), &openmp))

    def backward(self, cnp.ndarray out not None, cnp.ndarray log_sums not None, cnp.ndarray grad not None,
                 tuple gradients not None):
        cdef held_tensor given[3]
        cdef held_tensor results[4]
        cdef const bo_tensor *wanted[4]
        require(len(gradients) == 4, "there are four gradients")
        for i in range(4):
            wanted[i] = NULL if gradients[i] is None else hold_out(&results[i], gradients[i])
        hold(&given[0], out, "out")
        hold(&given[1], log_sums, "log_sums")
        hold(&given[2], grad, "grad")
        check(bo_attend_backward(&self.call, &given[0].t, &given[1].t, &given[2].t, wanted, &openmp))
