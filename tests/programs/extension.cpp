// A Python extension module.
#include <Python.h>

#include <vector>

static PyObject *scale(PyObject *, PyObject *number)
{
    std::vector<long> values(2, PyLong_AsLong(number));
    return PyLong_FromLong(values[0] * 2); // SCALE
}

static PyMethodDef methods[] = {{"scale", scale, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_extension() { return PyModule_Create(&module); }
