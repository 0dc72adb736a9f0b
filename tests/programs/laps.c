/* Counts its laps for ever. */
int laps, gifts;

int main(void)
{
    for (;;) laps++; /* LAP */
}
